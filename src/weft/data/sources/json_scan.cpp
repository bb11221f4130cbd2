#include "weft/data/sources/json_scan.h"

#include "weft/data/sources/json_row.h"

namespace weft::sources {

Extent measure_value(std::string_view text, bool is_all) {
  if (text.substr(0, 1).find_first_of("{[\"") == npos) {
    return {std::min(text.find_first_of(" \t\n,[]{}", 1), is_all ? text.size() : npos)};
  }
  int64_t depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    switch (text[at]) {
      case '"': {
        const size_t quote = find_closing_quote(text, at + 1);
        const size_t line_end = text.substr(0, quote).find('\n', at);
        if (line_end != npos) return {line_end, true};
        if (quote == npos) return {};
        at = quote;
        break;
      }
      case '{':
      case '[': ++depth; break;
      case '}':
      case ']': --depth; break;
      default: continue;
    }
    if (depth == 0) return {at + 1};
  }
  return {};
}

std::vector<JsonPart> parts_of(std::string_view text, size_t most) {
  const bool is_object = text.starts_with('{');
  if (!is_object && !text.starts_with('[')) return {};
  const auto skip = [&](size_t count, std::string_view separators) {
    text.remove_prefix(std::min(text.find_first_not_of(separators, count), text.size()));
  };
  std::vector<JsonPart> parts;
  skip(1, " \t\n");
  while (!text.empty() && !text.starts_with('}') && !text.starts_with(']') && parts.size() < most) {
    JsonPart part;
    if (is_object) {
      const size_t quote = text.starts_with('"') ? find_closing_quote(text, 1) : npos;
      if (quote == npos) break;
      part.key = text.substr(1, quote - 1);
      skip(quote + 1, " \t\n:");
    }
    part.value = text.substr(0, measure_value(text, /*is_all=*/true).size);
    parts.push_back(part);
    skip(part.value.size(), " \t\n,");
  }
  return parts;
}

std::string_view first_part_of(std::string_view text) {
  const std::vector<JsonPart> parts = parts_of(text, 1);
  return parts.empty() ? "" : parts.front().value;
}

bool is_list_of_messages(std::string_view text) {
  if (!text.starts_with('[')) return false;
  const std::vector<JsonPart> fields = parts_of(first_part_of(text), most_columns);
  const auto has = [&](std::string_view key) {
    return std::ranges::count(fields, key, &JsonPart::key) > 0;
  };
  return (has("role") && has("content")) || (has("from") && has("value"));
}

}  // namespace weft::sources
