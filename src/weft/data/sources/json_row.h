#pragma once

#include <string>
#include <string_view>

#include "weft/base/json.h"

namespace weft::sources {

/// A copy with the spare room that lets `parse_json_value` read it in place.
std::string padded_copy(std::string_view json);

/// Fast, and on any thread. NaN and Infinity, which Python writes, are null. A key that stands
/// twice in an object is an InputError, as is anything past the limits.
Json parse_json_value(const std::string& json);

/// The same, for what must be an object.
Json parse_json_row(const std::string& json);

/// For a whole file that is then read in parts. Text that is not JSON is an InputError.
void check_json_syntax(std::string_view json, const std::string& file);

/// By simdjson, whose header only this file's source pays for.
bool is_utf8(std::string_view bytes);

/// Where the quote is that closes a string, whose content starts at `at`; npos if there is none.
size_t find_closing_quote(std::string_view json, size_t at);

}  // namespace weft::sources
