#pragma once

#include <map>
#include <string_view>

#include "weft/chat/jinja/value.h"

/// Name-to-function tables of the filters and the string methods.
namespace weft::jinja {

using Builtin = Value (*)(const Value& subject, const Arguments& arguments);
using Table = std::map<std::string_view, Builtin>;

Table number_filters();
Table sequence_filters();
Table text_filters();
Table string_cutting_methods();
Table string_inspecting_methods();

/// Wraps a function that takes only its subject as a `Builtin`.
template <auto Function>
Value plain(const Value& subject, const Arguments& arguments) {
  arguments.bind({});
  return Function(subject);
}

Value reversed(const Value& string_or_list);

/// The wordwrap filter.
Value wrap_words(const Value& subject, const Arguments& arguments);

}  // namespace weft::jinja
