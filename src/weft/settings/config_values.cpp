#include "weft/settings/config_values.h"

#include <charconv>
#include <cmath>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/settings/entries.h"

namespace weft {
namespace {

constexpr const char* config_pairs =
    "pairs of a name and a value, such as rope_theta=1e6,sliding_window=null";

/// Converts text to JSON booleans, numbers and objects, since flags and YAML give only text.
Json typed(Json value) {
  if (value.is_structured()) {
    for (Json& item : value) item = typed(item);
  }
  if (!value.is_string()) return value;
  const std::string text = value;
  const std::string word = lower_case(text);
  if (word == "true" || word == "false") return word == "true";
  if (word == "none") return nullptr;
  try {
    if (Json::accept(text)) return parse_json(text, "");
  } catch (const InputError&) {
    reject("JSON that nests less deeply");
  }
  if (text.starts_with('{') || text.starts_with('[')) {
    const std::optional<Json> nested = parse_yaml_value(text);
    if (!nested || !nested->is_structured()) reject("JSON or YAML inside brackets");
    return typed(*nested);
  }
  double number = NAN;  // JSON has no 1. or .5
  const char* end = text.data() + text.size();
  const bool is_number = std::from_chars(text.data(), end, number).ptr == end;
  return is_number && std::isfinite(number) ? Json(number) : value;
}

/// Splits at commas outside brackets, and drops spaces outside brackets.
Names outer_parts(const std::string& text) {
  Names parts(1);
  int depth = 0;
  for (const char sign : text) {
    if (sign == '{' || sign == '[') ++depth;
    if (sign == '}' || sign == ']') --depth;
    if (depth == 0 && sign == ',') {
      parts.emplace_back();
    } else if (depth > 0 || sign != ' ') {
      parts.back() += sign;
    }
  }
  return parts;
}

}  // namespace

ConfigFields parse_config_fields(const Json& value) {
  if (value.is_object() || (value.is_string() && value.get<std::string>().starts_with('{'))) {
    return {typed(value)};
  }
  ConfigFields fields;
  if (value.is_string() && typed(value).is_null()) return fields;
  for (const Json& pairs : value) {
    if (!pairs.is_string()) reject(config_pairs);
    for (const std::string& pair : outer_parts(pairs)) {
      const size_t sign = pair.find('=');
      if (sign == std::string::npos || sign == 0) reject(config_pairs);
      const std::string key = pair.substr(0, sign);
      if (fields.values.contains(key)) reject("each name once");
      fields.values[key] = typed(pair.substr(sign + 1));
    }
  }
  return fields;
}

}  // namespace weft
