#pragma once

#include <string>
#include <string_view>

#include "weft/base/json.h"

namespace weft::sources {

/// A copy with the padding that lets `parse_json_value` parse it in place.
std::string padded_copy(std::string_view json);

/// Fast and thread-safe. NaN and Infinity, which Python writes, become null. A duplicate key in an
/// object is an InputError, as is anything beyond the limits in limits.h.
Json parse_json_value(const std::string& json);

/// Like `parse_json_value`, but the value must be an object.
Json parse_json_row(const std::string& json);

/// Validates a whole file that will be read in parts. Invalid JSON is an InputError.
void check_json_syntax(std::string_view json, const std::string& file);

/// Uses simdjson. Declared here so that only json_row.cpp has to compile simdjson's header.
bool is_utf8(std::string_view bytes);

/// The offset of the closing quote of the string whose content starts at `at`; npos if there is
/// none.
size_t find_closing_quote(std::string_view json, size_t at);

}  // namespace weft::sources
