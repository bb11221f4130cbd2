#pragma once

#include <ctime>
#include <list>
#include <optional>
#include <string_view>

#include "weft/chat/jinja/value.h"

/// The filters, tests, methods and functions that a template can call.
namespace weft::jinja {

Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments);
bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments);

bool has_filter(std::string_view name);

/// Whether the Python type has this method, even if weft does not support it.
bool has_method(const Value& object, std::string_view name);
Value call_method(const Value& object, std::string_view name, const Arguments& arguments);

/// Owns the namespace objects of one rendering.
using Namespaces = std::list<Entries>;

/// range, namespace, raise_exception and the like; undefined for any other name.
Value global_function(const Value& name, Namespaces& namespaces);

/// The template function strftime_now. It formats `now` if given, otherwise the local time.
Value strftime_now(const std::optional<std::tm>& now);

}  // namespace weft::jinja
