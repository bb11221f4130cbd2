#include "weft/chat/literal.h"

namespace weft {
namespace {

constexpr int deepest_literal = 64;
constexpr std::string_view gemma_quote = R"(<|"|>)";

std::optional<Json> parsed_json(std::string_view text) {
  Json value = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  return value.is_discarded() ? std::nullopt : std::optional(std::move(value));
}

}  // namespace

bool LiteralReader::take(std::string_view text) {
  rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\r\n")));
  if (!rest_.starts_with(text)) return false;
  rest_.remove_prefix(text.size());
  return true;
}

std::string LiteralReader::name() {
  take("");
  const auto is_part = [](unsigned char sign) {
    return std::isalnum(sign) != 0 || std::string_view("_-.+").find(sign) != std::string::npos;
  };
  std::string word(rest_.begin(), std::ranges::find_if_not(rest_, is_part));
  rest_.remove_prefix(word.size());
  return word;
}

std::optional<std::string_view> LiteralReader::until(std::string_view end) {
  const size_t size = rest_.find(end);
  if (size == std::string::npos) return std::nullopt;
  return std::exchange(rest_, rest_.substr(size + end.size())).substr(0, size);
}

// Rewritten as a JSON string, whose escapes are nearly Python's.
std::optional<Json> LiteralReader::quoted(char quote) {
  std::string json = "\"";
  for (size_t at = 0; at < rest_.size(); ++at) {
    const char sign = rest_[at];
    if (sign == quote) {
      rest_.remove_prefix(at + 1);
      return parsed_json(json + '"');
    }
    if (sign == '\\' && ++at < rest_.size()) {
      json += rest_[at] == '\'' ? std::string("'") : std::string{sign, rest_[at]};
    } else {
      json += sign == '"' ? "\\\"" : sign == '\n' ? "\\n" : std::string(1, sign);
    }
  }
  return std::nullopt;
}

std::optional<Json> LiteralReader::items(int depth) {
  Json list = Json::array();
  while (!take("]")) {
    if (!list.empty() && !take(",")) return std::nullopt;
    std::optional<Json> item = value(depth);
    if (!item) return std::nullopt;
    list.push_back(*std::move(item));
  }
  return std::make_optional(std::move(list));
}

std::optional<Json> LiteralReader::members(std::string_view sign, std::string_view end, int depth) {
  Json object = Json::object();
  while (!take(end)) {
    if (!object.empty() && !take(",")) return std::nullopt;
    const std::string bare = name();
    const std::optional<Json> key = bare.empty() ? value(depth) : std::make_optional<Json>(bare);
    if (!key || !key->is_string() || !take(sign)) return std::nullopt;
    std::optional<Json> item = value(depth);
    if (!item) return std::nullopt;
    object[key->get<std::string>()] = *std::move(item);
  }
  return std::make_optional(std::move(object));
}

std::optional<Json> LiteralReader::value(int depth) {
  if (depth > deepest_literal) return std::nullopt;
  if (take("{")) return members(":", "}", depth + 1);
  if (take("[")) return items(depth + 1);
  if (take("\"")) return quoted('"');
  if (take("'")) return quoted('\'');
  if (take(gemma_quote)) {
    const auto text = until(gemma_quote);
    return text ? std::make_optional<Json>(*text) : std::nullopt;
  }
  const std::string word = name();
  return parsed_json(word == "True"    ? "true"
                     : word == "False" ? "false"
                     : word == "None"  ? "null"
                                       : word);
}

}  // namespace weft
