#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "weft/tokenizer/aligned_text.h"
#include "weft/tokenizer/field.h"
#include "weft/tokenizer/joint.h"

namespace weft::tokenizer {

/// A pattern to search for in text. Thread-safe.
class Matcher {
 public:
  virtual ~Matcher() = default;

  /// The first match at or after byte `from`.
  virtual std::optional<Range> find(std::string_view text, int64_t from) const = 0;

  /// False only if the matches on each side of the joint do not depend on the other side.
  virtual bool may_cross(Joint joint) const = 0;

  virtual Matched matches(char32_t code) const = 0;
};

using Pattern = std::shared_ptr<const Matcher>;

/// A regex character class that matches Unicode word characters.
constexpr std::string_view word_characters = R"([\w\x{200C}\x{200D}])";

Pattern literal_pattern(std::string literal);
Pattern regex_pattern(std::string_view expression);
/// Matches one character at a time.
Pattern character_pattern(bool (*test)(char32_t));
/// Reads {"String": …} or {"Regex": …}.
Pattern read_pattern(const Field& field);

/// Splits the text into matches, which may be empty, and the gaps between them. Calls `visit(Range,
/// bool is_match)` on each, in order.
template <typename Visit>
void for_each_segment(std::string_view text, const Pattern& pattern, Visit visit) {
  if (text.empty()) return;
  const int64_t size = std::ssize(text);
  int64_t done = 0;
  int64_t from = 0;
  bool has_matched = false;
  while (const std::optional<Range> match = pattern->find(text, from)) {
    // An empty match that touches the previous one does not count.
    if (!has_matched || match->end > done) {
      if (match->begin > done) visit(Range{done, match->begin}, false);
      visit(*match, true);
      done = match->end;
      has_matched = true;
    }
    if (match->end == size) break;
    from = match->end + (match->empty() ? character_at(text, match->end).size : 0);
  }
  if (done < size) visit(Range{done, size}, false);
}

/// Appends the text, with each match replaced by `content`. A replacement takes the origin of the
/// match's last character.
void replace(AlignedView text, const Pattern& pattern, std::string_view content,
             AlignedText& result);

}  // namespace weft::tokenizer
