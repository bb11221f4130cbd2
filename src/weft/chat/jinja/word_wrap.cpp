// Breaks lines where Python's textwrap does.

#include <algorithm>

#include "weft/base/range.h"
#include "weft/chat/jinja/builtins.h"
#include "weft/chat/jinja/fault.h"
#include "weft/chat/jinja/printing.h"
#include "weft/chat/jinja/tables.h"
#include "weft/chat/jinja/unicode.h"

namespace weft::jinja {
namespace {

class LineBreaker {
 public:
  LineBreaker(std::string_view paragraph, bool splits_words, bool splits_at_hyphens)
      : splits_words_(splits_words), splits_at_hyphens_(splits_at_hyphens) {
    spend(paragraph.size() * step_cost);
    for (size_t at = 0; at < paragraph.size();) codes_.push_back(next_code(paragraph, at));
  }

  /// The range of characters on each line.
  std::vector<Range> lines(int64_t width) const {
    std::vector<Range> result;
    for (Range chunk = chunk_at(0); !chunk.empty();) {
      spend(step_cost);
      if (!result.empty() && is_blank(chunk)) chunk = chunk_at(chunk.end);
      const int64_t begin = chunk.begin;
      Range last{begin, begin};
      while (!chunk.empty() && chunk.end - begin <= width) {
        last = std::exchange(chunk, chunk_at(chunk.end));
      }
      const int64_t room = width - (chunk.begin - begin);
      if (chunk.size() > width && splits_words_ && room > 0) {
        last = {chunk.begin, cut_of(chunk, room)};
        chunk.begin = last.end;
      } else if (chunk.size() > width && last.empty()) {
        last = std::exchange(chunk, chunk_at(chunk.end));
      }
      const Range line{begin, is_blank(last) ? last.begin : last.end};
      if (!line.empty()) result.push_back(line);
    }
    return result;
  }

 private:
  int32_t code(int64_t at) const { return at >= 0 && at < std::ssize(codes_) ? codes_[at] : 0; }
  bool is_gap(int64_t at) const { return code(at) == ' ' || code(at) == '\t'; }
  bool is_letter(int64_t at) const { return is_word_character(code(at)) && !is_decimal(code(at)); }

  bool is_blank(Range chunk) const {
    spend(chunk.size());
    return std::all_of(codes_.begin() + chunk.begin, codes_.begin() + chunk.end, is_space);
  }

  /// The end of a dash (two or more hyphens between words) that starts at `at`; otherwise `at`.
  int64_t after_dash(int64_t at) const {
    const int32_t before = code(at - 1);
    if (!is_word_character(before) && std::u32string_view(U"!\"'&.,?").find(before) == npos)
      return at;
    int64_t end = at;
    while (code(end) == '-') ++end;
    return end - at >= 2 && is_word_character(code(end)) ? end : at;
  }

  bool is_hyphen_in_word(int64_t at) const {
    const auto has_two_letters = [&](int64_t step) {
      return is_letter(at + step) &&
             (is_letter(at + 2 * step) || (code(at + 2 * step) == '-' && is_letter(at + 3 * step)));
    };
    return code(at) == '-' && has_two_letters(-1) && has_two_letters(1);
  }

  /// A run of spaces, a dash, or a word up to its next break point. Empty at the end of the text.
  Range chunk_at(int64_t begin) const {
    if (splits_at_hyphens_ && after_dash(begin) > begin) return {begin, after_dash(begin)};
    int64_t end = begin;
    for (; end < std::ssize(codes_) && is_gap(end) == is_gap(begin); ++end) {
      if (!splits_at_hyphens_ || end == begin) continue;
      if (is_hyphen_in_word(end)) return {begin, end + 1};
      if (after_dash(end) > end) break;
    }
    return {begin, end};
  }

  /// Where to cut a chunk that no line can hold: after the last hyphen that fits, if any does.
  int64_t cut_of(Range chunk, int64_t room) const {
    int64_t cut = chunk.begin + room;
    bool has_word = false;
    for (int64_t at = chunk.begin; splits_at_hyphens_ && at < chunk.begin + room; ++at) {
      if (code(at) == '-' && has_word) cut = at + 1;
      has_word = has_word || code(at) != '-';
    }
    return cut;
  }

  std::vector<int32_t> codes_;
  bool splits_words_;
  bool splits_at_hyphens_;
};

}  // namespace

Value wrap_words(const Value& subject, const Arguments& arguments) {
  const Items given =
      arguments.bind({"width", "break_long_words", "wrapstring", "break_on_hyphens"});
  const int64_t width = given[0].or_else(79).integer();
  if (width < 1) fault("wordwrap's width is {}; expected at least 1.", width);
  if (given[2].is(Kind::markup)) unsupported("a safe string between wrapped lines");
  const Text separator = given[2].is_absent() ? Text("\n") : given[2].text();
  Items paragraphs = call_method(subject, "splitlines", {}).items();
  for (Value& paragraph : paragraphs) {
    const LineBreaker breaker(paragraph.bytes(), given[1].or_else(true).truthy(),
                              given[3].or_else(true).truthy());
    const std::vector<size_t> offsets = code_offsets(paragraph.bytes());
    Items lines;
    for (const Range line : breaker.lines(width)) {
      lines.emplace_back(paragraph.text().slice(offsets[line.begin], offsets[line.end]));
    }
    paragraph = join(lines, separator);
  }
  return join(paragraphs, separator);
}

}  // namespace weft::jinja
