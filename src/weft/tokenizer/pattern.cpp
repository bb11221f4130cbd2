#include "weft/tokenizer/pattern.h"

#include <array>
#include <mutex>
#include <stdexcept>

#include <fmt/format.h>

#include "weft/tokenizer/regex.h"
#include "weft/tokenizer/regex_outline.h"
#include "weft/tokenizer/word_patterns.h"

namespace weft::tokenizer {
namespace {

constexpr size_t longest_expression = 65536;

class LiteralMatcher final : public Matcher {
 public:
  explicit LiteralMatcher(std::string literal) : literal_(std::move(literal)) {}

  std::optional<Range> find(std::string_view text, int64_t from) const override {
    const auto at = static_cast<int64_t>(literal_.size() == 1 ? text.find(literal_.front(), from)
                                                              : text.find(literal_, from));
    return at < 0 ? std::nullopt : std::optional(Range{at, at + std::ssize(literal_)});
  }

  bool may_cross(Joint joint) const override {
    return literal_.empty() || holds(to_utf8(joint.left) + to_utf8(joint.right));
  }

  Matched matches(char32_t code) const override {
    if (literal_ == to_utf8(code)) return Matched::always;
    return holds(to_utf8(code)) ? Matched::maybe : Matched::never;
  }

 private:
  bool holds(std::string_view part) const { return literal_.find(part) != std::string::npos; }

  std::string literal_;
};

class RegexMatcher final : public Matcher {
 public:
  explicit RegexMatcher(std::string_view expression)
      : expression_(expression), regex_(expression), match_word_(word_matcher_for(expression)) {}

  std::optional<Range> find(std::string_view text, int64_t from) const override {
    if (match_word_ != nullptr && from < std::ssize(text))
      return Range{from, from + match_word_(text.substr(from))};
    return regex_.find(text, from);
  }
  bool may_cross(Joint joint) const override { return outline().may_cross(joint); }
  Matched matches(char32_t code) const override { return outline().matches(code); }

 private:
  /// Built lazily, because only long documents need it.
  const RegexOutline& outline() const {
    std::call_once(outlined_, [&] { outline_.emplace(expression_); });
    return *outline_;
  }

  std::string expression_;
  Regex regex_;
  WordMatcher match_word_;
  mutable std::once_flag outlined_;
  mutable std::optional<RegexOutline> outline_;
};

class CharacterMatcher final : public Matcher {
 public:
  explicit CharacterMatcher(bool (*test)(char32_t)) : test_(test) {
    for (char32_t code = 0; code < ascii_.size(); ++code) ascii_[code] = test(code);
  }

  std::optional<Range> find(std::string_view text, int64_t at) const override {
    while (at < std::ssize(text)) {
      const auto [code, size] = character_at(text, at);
      if (size == 1 ? ascii_[code] : test_(code)) return Range{at, at + size};
      at += size;
    }
    return std::nullopt;
  }

  bool may_cross(Joint) const override { return false; }

  Matched matches(char32_t code) const override {
    return test_(code) ? Matched::always : Matched::never;
  }

 private:
  bool (*test_)(char32_t);
  std::array<bool, 128> ascii_{};
};

}  // namespace

Pattern literal_pattern(std::string literal) {
  return std::make_shared<LiteralMatcher>(std::move(literal));
}

Pattern regex_pattern(std::string_view expression) {
  return std::make_shared<RegexMatcher>(expression);
}

Pattern character_pattern(bool (*test)(char32_t)) {
  return std::make_shared<CharacterMatcher>(test);
}

Pattern read_pattern(const Field& field) {
  const Field expression = field["Regex"];
  if (!expression) return literal_pattern(field["String"].text());
  if (expression.text().size() > longest_expression) {
    expression.refuse(fmt::format("has over {} bytes", longest_expression));
  }
  try {
    return regex_pattern(expression.text());
  } catch (const std::invalid_argument& error) {
    expression.refuse(std::string("is not a regular expression that weft reads: ") + error.what());
  }
}

void replace(AlignedView text, const Pattern& pattern, std::string_view content,
             AlignedText& result) {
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
}

}  // namespace weft::tokenizer
