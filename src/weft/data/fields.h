#pragma once

#include <optional>

#include "weft/base/json.h"

// Reads a row's values as spreadsheets and other programs write them. A bad value is an InputError
// that names the field. The caller adds the file and line.

namespace weft {

/// Compares ignoring case, and ignoring spaces around `written`.
bool equals_ignoring_case(std::string_view written, std::string_view word);

/// The value under `key`, or else under a key that differs only in case or surrounding spaces. Null
/// if there is neither.
const Json* find_field(const Json& object, std::string_view key);

/// A string, or a number as text; nullopt for other values.
std::optional<std::string> text_of(const Json& value);
std::string as_text(const Json& value, std::string_view name);

/// A string with nothing but white space in it.
bool is_blank_text(const Json& value);

/// Parses a string that holds a JSON list or object, as a table cell may. Otherwise nullopt.
std::optional<Json> parsed_cell(const Json& value);

/// A list, or a string that holds one as JSON. `items` describes its elements in error messages.
Json as_list(const Json& value, std::string_view name, std::string_view items);

}  // namespace weft
