#include "weft/text/tokenizer/pattern.h"

#include <stdexcept>

#include "weft/text/tokenizer/regex.h"

namespace weft::tokenizer {

Pattern literal_pattern(std::string literal) {
  return [literal = std::move(literal)](std::string_view text, int64_t from) {
    const auto at = static_cast<int64_t>(text.find(literal, from));
    return at < 0 ? std::nullopt : std::optional(Range{at, at + std::ssize(literal)});
  };
}

Pattern regex_pattern(std::string_view expression) {
  return [regex = Regex(expression)](std::string_view text, int64_t from) {
    return regex.find(text, from);
  };
}

Pattern character_pattern(bool (*matches)(char32_t)) {
  return [matches](std::string_view text, int64_t at) -> std::optional<Range> {
    while (at < std::ssize(text)) {
      const auto [code, size] = character_at(text, at);
      if (matches(code)) return Range{at, at + size};
      at += size;
    }
    return std::nullopt;
  };
}

Pattern read_pattern(const Field& field) {
  const Field expression = field["Regex"];
  if (!expression) return literal_pattern(field["String"].text());
  try {
    return regex_pattern(expression.text());
  } catch (const std::invalid_argument& error) {
    expression.refuse(std::string("is not a regular expression that weft reads: ") + error.what());
  }
}

AlignedText replace(AlignedView text, const Pattern& pattern, std::string_view content) {
  AlignedText result;
  result.reserve(text.size());
  for_each_segment(text.text(), pattern, [&](Range segment, bool is_match) {
    if (!is_match) {
      result.append(text.slice(segment));
    } else if (segment.end > 0) {
      result.append(content, text.origin_at(segment.end - 1));
    } else {
      const int64_t start = text.origin_at(0).begin;
      result.append(content, {start, start});
    }
  });
  return result;
}

}  // namespace weft::tokenizer
