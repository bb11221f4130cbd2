#include "weft/data/fields.h"

#include <algorithm>
#include <cmath>

#include "weft/base/error.h"
#include "weft/base/format.h"

namespace weft {
namespace {

/// A larger float has already lost digits during parsing.
constexpr double largest_exact_float = 1e15;

bool looks_like_json(const Json& value) {
  if (!value.is_string()) return false;
  const std::string_view text = trimmed(value.get_ref<const std::string&>());
  return text.starts_with('[') || text.starts_with('{');
}

}  // namespace

bool equals_ignoring_case(std::string_view written, std::string_view word) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return std::ranges::equal(trimmed(written), word, {}, lower, lower);
}

const Json* find_field(const Json& object, std::string_view key) {
  const Json* similar = nullptr;
  for (const auto& [name, value] : object.get_ref<const Json::object_t&>()) {
    if (name == key) return &value;
    if (similar == nullptr && equals_ignoring_case(name, key)) similar = &value;
  }
  return similar;
}

std::optional<std::string> text_of(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  const bool is_exact = value.is_number_integer() ||
                        (value.is_number() && std::abs(value.get<double>()) < largest_exact_float);
  return is_exact ? std::optional(value.dump()) : std::nullopt;
}

std::string as_text(const Json& value, std::string_view name) {
  std::optional<std::string> text = text_of(value);
  if (!text) reject("\"{}\" is {}; expected a string.", name, describe(value));
  return *std::move(text);
}

bool is_blank_text(const Json& value) {
  return value.is_string() && trimmed(value.get_ref<const std::string&>()).empty();
}

std::optional<Json> parsed_cell(const Json& value) {
  if (!looks_like_json(value)) return std::nullopt;
  try {
    return parse_json(value.get_ref<const std::string&>(), "");
  } catch (const InputError&) {
    return std::nullopt;
  }
}

Json as_list(const Json& value, std::string_view name, std::string_view items) {
  if (value.is_array()) return value;
  std::optional<Json> cell = parsed_cell(value);
  if (cell && cell->is_array()) return *std::move(cell);
  reject("\"{}\" is {}; expected a list of {}{}.", name, describe(value), items,
         !cell && looks_like_json(value)
             ? ". In a string it must be JSON, as json.dumps writes it and not as Python prints it"
             : "");
}

}  // namespace weft
