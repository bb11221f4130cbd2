#include "weft/tokenizer/word_patterns.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <limits>

#include "weft/tokenizer/regex.h"
#include "weft/tokenizer/unicode.h"

namespace weft::tokenizer {
namespace {

enum class CharClass : uint8_t { unknown, letter, digit, space, symbol, end };

/// Asks Oniguruma, since utf8proc may know another version of Unicode.
CharClass look_up_class(std::string_view character) {
  static const Regex letters(R"(\p{L})");
  static const Regex digits(R"(\p{N})");
  static const Regex spaces(R"(\s)");
  if (letters.find(character, 0)) return CharClass::letter;
  if (digits.find(character, 0)) return CharClass::digit;
  return spaces.find(character, 0) ? CharClass::space : CharClass::symbol;
}

struct ClassAndSize {
  CharClass kind;
  int64_t size;
};

inline ClassAndSize class_at(std::string_view text, int64_t at) {
  static std::array<std::atomic<CharClass>, 0x110000> known;
  if (at >= std::ssize(text)) return {CharClass::end, 0};
  const auto [code, size] = character_at(text, at);
  CharClass kind = known[code].load(std::memory_order_relaxed);
  if (kind == CharClass::unknown) {
    kind = look_up_class(text.substr(at, size));
    known[code].store(kind, std::memory_order_relaxed);
  }
  return {kind, size};
}

/// The end of the run of `kind` that starts at `at`, after at most `most` characters.
int64_t end_of_run(std::string_view text, int64_t at, CharClass kind,
                   int64_t most = std::numeric_limits<int64_t>::max()) {
  for (; most > 0; --most) {
    const ClassAndSize found = class_at(text, at);
    if (found.kind != kind) break;
    at += found.size;
  }
  return at;
}

/// The size of 's, 'll and the like, or 0.
int64_t contraction_size(std::string_view text, bool ignores_case) {
  if (text.front() != '\'') return 0;
  // Unicode folds the long s to s.
  if (constexpr std::string_view long_s = "'ſ"; ignores_case && text.starts_with(long_s))
    return std::ssize(long_s);
  const auto same = [&](char found, char lower) {
    return found == lower || (ignores_case && found == lower - 'a' + 'A');
  };
  for (const std::string_view ending : {"s", "t", "m", "d", "re", "ve", "ll"}) {
    if (std::ranges::equal(text.substr(1, ending.size()), ending, same))
      return 1 + std::ssize(ending);
  }
  return 0;
}

/// `\s+(?!\S)|\s+`, on `run` bytes of spaces: the last of several is left for the next word.
int64_t spaces_size(std::string_view text, int64_t run) {
  const int64_t last = run - character_before(text, run).size;
  return last > 0 && run < std::ssize(text) ? last : run;
}

int64_t match_gpt2(std::string_view text) {
  using enum CharClass;
  if (const int64_t size = contraction_size(text, /*ignores_case=*/false)) return size;
  if (text.front() == ' ') {
    const CharClass next = class_at(text, 1).kind;
    if (next != space && next != end) return end_of_run(text, 1, next);
  }
  const CharClass first = class_at(text, 0).kind;
  const int64_t run = end_of_run(text, 0, first);
  return first == space ? spaces_size(text, run) : run;
}

template <int64_t most_digits>
int64_t match_llama3(std::string_view text) {
  using enum CharClass;
  constexpr std::string_view line_ends = "\r\n";
  const auto [first, first_size] = class_at(text, 0);
  if (first == letter) return end_of_run(text, 0, letter);
  if (first == digit) return end_of_run(text, 0, digit, most_digits);
  if (const int64_t size = contraction_size(text, /*ignores_case=*/true)) return size;
  const CharClass next = class_at(text, first_size).kind;
  if (next == letter && text.front() != '\r' && text.front() != '\n')
    return end_of_run(text, first_size, letter);
  if (first == symbol || (text.front() == ' ' && next == symbol)) {
    const int64_t run = end_of_run(text, first_size, symbol);
    return static_cast<int64_t>(std::min(text.find_first_not_of(line_ends, run), text.size()));
  }
  const int64_t run = end_of_run(text, 0, space);
  const size_t line_end = text.substr(0, run).find_last_of(line_ends);
  return line_end == std::string_view::npos ? spaces_size(text, run)
                                            : static_cast<int64_t>(line_end) + 1;
}

}  // namespace

WordMatcher word_matcher_for(std::string_view expression) {
  if (expression == gpt2_words) return match_gpt2;
  if (expression == qwen2_words) return match_llama3<1>;
  if (expression == llama3_words) return match_llama3<3>;
  return nullptr;
}

}  // namespace weft::tokenizer
