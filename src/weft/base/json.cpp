#include "weft/base/json.h"

#include "weft/base/error.h"
#include "weft/base/format.h"

namespace weft {
namespace {

constexpr int deepest_nesting = 128;

/// Copying and printing a value are recursive, so deep values are refused before parsing.
void check_json_size(std::string_view text, const std::string& start, int64_t most_keys) {
  int64_t keys = 0;
  int depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char character = text[at];
    if (character == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (character == '\\') ++at;
    } else if (character == '[' || character == '{') {
      if (++depth > deepest_nesting)
        reject("{}the JSON nests more than {} levels deep.", start, deepest_nesting);
    } else if (character == ']' || character == '}') {
      --depth;
    } else if (character == ':' && ++keys > most_keys) {
      reject("{}the JSON has more than {} keys.", start, format_count(most_keys));
    }
  }
}

/// The JSON library's message, without its error code, position and quoted input.
std::string_view reason(std::string_view message) {
  if (const size_t dash = message.find(" - "); dash != std::string_view::npos) {
    message.remove_prefix(dash + 3);
  } else if (const size_t code = message.find("] "); code != std::string_view::npos) {
    message.remove_prefix(code + 2);
  }
  return message.substr(0, std::min<size_t>(message.find("; last read"), 120));
}

std::string place(std::string_view text, size_t byte) {
  const std::string_view before = text.substr(0, byte > 0 ? byte - 1 : 0);
  const size_t column = before.size() - (before.rfind('\n') + 1) + 1;
  if (text.find('\n') == std::string_view::npos) return fmt::format("column {}", column);
  return fmt::format("line {}, column {}", std::ranges::count(before, '\n') + 1, column);
}

}  // namespace

Json parse_json(std::string_view text, std::string_view where, int64_t most_keys) {
  const std::string start = where.empty() ? "" : fmt::format("{}: ", where);
  check_json_size(text, start, most_keys);
  // The parser takes a NUL byte for the end of its input, and would drop what follows.
  if (const size_t nul = text.find('\0'); nul != std::string_view::npos) {
    reject("{}not valid JSON at {}: a NUL byte.", start, place(text, nul + 1));
  }
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    reject("{}not valid JSON at {}: {}.", start, place(text, error.byte), reason(error.what()));
  } catch (const Json::exception& error) {
    reject("{}not valid JSON: {}.", start, reason(error.what()));
  }
}

Json read_json_object(const Path& path) {
  Json value = parse_json(read_file(path), path.string());
  if (!value.is_object()) {
    reject("{} holds {}; expected a JSON object.", path.string(), describe(value));
  }
  return value;
}

std::string to_bytes(const Json& value) {
  std::string bytes;
  Json::to_cbor(value, bytes);
  return bytes;
}

Json from_bytes(std::string_view bytes) { return Json::from_cbor(bytes); }

bool are_equal_in_any_order(const Json& first, const Json& second) {
  return nlohmann::json(first) == nlohmann::json(second);
}

std::string as_shown(const Json& value) {
  if (value.is_null()) return "absent";
  if (value.is_string()) return value.get<std::string>();
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string describe(const Json& value) {
  if (value.is_object()) return "an object";
  if (value.is_array()) return value.empty() ? "an empty list" : "a list";
  return value.is_string() ? excerpt(value.get_ref<const std::string&>()) : value.dump();
}

}  // namespace weft
