#pragma once

#include <optional>

#include "weft/base/json.h"

// A row's values as spreadsheets and other programs write them. A fault is an InputError that names
// the field, and leaves file and line to the caller.

namespace weft {

/// Letter case, and spaces around the first, make no difference.
bool is_same_word(std::string_view written, std::string_view word);

/// The object's value under that key, else under the same word; null if it has neither.
const Json* find_field(const Json& object, std::string_view key);

/// A string, or a number's digits; nothing for other values.
std::optional<std::string> text_of(const Json& value);
std::string as_text(const Json& value, std::string_view name);

/// A string with nothing but white space in it.
bool is_blank_text(const Json& value);

/// The list or object that a string holds as JSON, as a table's cell does; else nothing.
std::optional<Json> parsed_cell(const Json& value);

/// A list, or such a cell. `items` says what it should hold.
Json as_list(const Json& value, std::string_view name, std::string_view items);

}  // namespace weft
