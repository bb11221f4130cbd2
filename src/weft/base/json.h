#pragma once

#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "weft/base/files.h"

namespace weft {

/// Objects keep their key order, like Python's dicts, so a look-up takes linear time.
using Json = nlohmann::ordered_json;

/// Throws an InputError that starts with `where`, if that is given. Refuses nesting past 128
/// levels, and more than `most_keys` keys in all, since their time is quadratic.
Json parse_json(std::string_view text, std::string_view where, int64_t most_keys = INT64_MAX);

/// Reads a file that holds one JSON object.
Json read_json_object(const Path& path);

/// Serializes as CBOR, which unlike JSON allows paths and other text that is not UTF-8.
std::string to_bytes(const Json& value);
Json from_bytes(std::string_view bytes);

/// Like ==, but ignores the order of an object's keys.
bool are_equal_in_any_order(const Json& first, const Json& second);

/// The whole value for display: strings without quotes, and null as "absent".
std::string as_shown(const Json& value);

/// A value for an error message: a scalar as written, a list or an object by its kind.
std::string describe(const Json& value);

}  // namespace weft
