#include "weft/data/sources/json_row.h"

#include <array>

#include <simdjson.h>

#include "weft/base/format.h"
#include "weft/data/sources/encoding.h"

namespace weft::sources {
namespace {

namespace dom = simdjson::dom;

/// A thread keeps its parser's memory only for rows up to this size.
constexpr size_t usual_row = 1 << 20;

[[noreturn]] void too_many_keys() {
  reject("an object has more than {} keys, which is the limit.", format_count(most_columns));
}

void check_keys_differ(const Json::object_t& members) {
  thread_local std::vector<std::string_view> keys;
  keys.clear();
  for (const auto& member : members) keys.emplace_back(member.first);
  std::ranges::sort(keys);
  if (const auto twice = std::ranges::adjacent_find(keys); twice != keys.end()) {
    reject("the key {} appears twice in one object, so one of its values would be lost.",
           excerpt(*twice));
  }
}

Json to_json(dom::element value) {
  switch (value.type()) {
    case dom::element_type::OBJECT: {
      const dom::object object = value.get_object().value_unsafe();
      if (object.size() > most_columns) too_many_keys();
      Json::object_t members;
      members.reserve(object.size());
      for (const auto [key, member] : object) members.emplace_back(key, to_json(member));
      check_keys_differ(members);
      return members;
    }
    case dom::element_type::ARRAY: {
      const dom::array array = value.get_array().value_unsafe();
      Json::array_t items;
      items.reserve(array.size());
      for (const dom::element item : array) items.push_back(to_json(item));
      return items;
    }
    case dom::element_type::STRING: return value.get_string().value_unsafe();
    case dom::element_type::INT64: return value.get_int64().value_unsafe();
    case dom::element_type::UINT64: return value.get_uint64().value_unsafe();
    case dom::element_type::DOUBLE: return value.get_double().value_unsafe();
    case dom::element_type::BOOL: return value.get_bool().value_unsafe();
    default: return nullptr;
  }
}

std::optional<Json> parse_quickly(const std::string& json) {
  thread_local dom::parser kept;
  dom::parser single_use;
  dom::parser& parser = json.size() <= usual_row ? kept : single_use;
  if (parser.max_depth() != deepest_nesting &&
      parser.allocate(json.size(), deepest_nesting) != simdjson::SUCCESS) {
    throw std::bad_alloc();
  }
  dom::element root;
  if (parser.parse(json).get(root) != simdjson::SUCCESS) return std::nullopt;
  return to_json(root);
}

bool closes(std::string_view rest) {
  const size_t next = rest.find_first_not_of(" \t\n");
  return next != npos && (rest[next] == '}' || rest[next] == ']');
}

/// Replaces NaN and Infinity with null. Also reports common mistakes in hand-written JSON, and
/// rejects objects with too many keys, on which `parse_json` would spend minutes.
std::string with_null_for_nan(std::string_view json, size_t most_keys = most_columns) {
  constexpr std::array<std::string_view, 3> words{"NaN", "Infinity", "-Infinity"};
  std::string mended;
  size_t copied = 0;
  std::vector<size_t> keys{0};
  for (size_t at = 0; at < json.size() && keys.size() <= deepest_nesting + 1; ++at) {
    if (json[at] == '"') {
      at = std::min(find_closing_quote(json, at + 1), json.size());
    } else if (json[at] == '{') {
      keys.push_back(0);
    } else if (json[at] == '}' && keys.size() > 1) {
      keys.pop_back();
    } else if (json[at] == ':' && ++keys.back() > most_keys) {
      too_many_keys();
    } else if (json[at] == '#' || json.substr(at, 2) == "//" || json.substr(at, 2) == "/*") {
      reject("not valid JSON: comments such as {} are not allowed.", excerpt(json.substr(at)));
    } else if (json[at] == ',' && closes(json.substr(at + 1))) {
      reject("not valid JSON: there is a comma before a closing bracket.");
    } else if (const auto* word = std::ranges::find_if(
                   words, [&](auto each) { return json.substr(at).starts_with(each); });
               word != words.end()) {
      mended.append(json, copied, at - copied).append("null");
      copied = at + word->size();
      at = copied - 1;
    }
  }
  return mended.append(json, copied);
}

}  // namespace

bool is_utf8(std::string_view bytes) { return simdjson::validate_utf8(bytes); }

size_t find_closing_quote(std::string_view json, size_t at) {
  for (size_t quote = json.find('"', at); quote != npos; quote = json.find('"', quote + 1)) {
    size_t escapes = quote;
    while (escapes > at && json[escapes - 1] == '\\') --escapes;
    if ((quote - escapes) % 2 == 0) return quote;
  }
  return npos;
}

std::string padded_copy(std::string_view json) {
  std::string copy;
  copy.reserve(json.size() + simdjson::SIMDJSON_PADDING);
  copy = json;
  return copy;
}

Json parse_json_value(const std::string& json) {
  if (std::optional<Json> value = parse_quickly(json)) return *std::move(value);
  if (!is_utf8(json)) not_utf8("the row", json);
  if (trimmed(json).starts_with("{'")) {
    reject("the row has Python's single quotes, and is not valid JSON. Write it with json.dumps.");
  }
  const std::string mended = with_null_for_nan(json);
  if (std::optional<Json> value = parse_quickly(mended)) return *std::move(value);
  // The slower parser says what is wrong and where, and takes integers of any length.
  return parse_json(mended, json.find('\n') == npos ? "" : "within the row that starts there");
}

void check_json_syntax(std::string_view json, const std::string& file) {
  // Avoid parse_json, whose objects take quadratic time to fill.
  try {
    if (!is_utf8(json)) not_utf8("it", json);
    std::ignore = nlohmann::json::parse(with_null_for_nan(json, /*most_keys=*/npos),
                                        [](int, auto, const auto&) { return false; });
  } catch (const InputError& error) {
    reject("{}: {}", file, error.what());
  } catch (const nlohmann::json::exception& error) {
    const std::string_view cause = error.what();
    reject("{}: not valid JSON: {}.\nIf it is cut short, copy it again.", file,
           cause.substr(0, cause.find("; last read")).substr(cause.find("] ") + 2, 200));
  }
}

Json parse_json_row(const std::string& json) {
  Json value = parse_json_value(json);
  if (!value.is_object()) reject("the row is {}; expected a JSON object.", describe(value));
  return value;
}

}  // namespace weft::sources
