#include "weft/tokenizer/word_patterns.h"

#include <random>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "weft/tokenizer/regex.h"
#include "weft/tokenizer/unicode.h"

namespace weft::tokenizer {
namespace {

/// Mostly the characters that the patterns treat specially. The long s folds to an ASCII letter.
std::string draw_text(std::mt19937& random) {
  static const std::vector<std::string> ascii{" ", " ", " ",  "\n", "\r", "\t", "'",
                                              "'", "s", "S",  "re", "lL", "ll", "v",
                                              "x", "7", "42", ".",  "!"};
  static const std::vector<std::string> others{"é",      "ſ",      "٣",  "\u00a0", "\u0085",
                                               "\u3000", "\u0301", "字", "—",      "😀"};
  std::string text;
  for (size_t count = 1 + random() % 6; count > 0; --count) {
    const size_t kind = random() % 8;
    if (kind == 0) {
      text += static_cast<char>(random() % 128);
    } else {
      const std::vector<std::string>& pieces = kind == 1 ? others : ascii;
      text += pieces[random() % pieces.size()];
    }
  }
  return text;
}

TEST(WordMatcher, MatchesAsOnigurumaDoes) {
  for (const std::string_view expression : {gpt2_words, qwen2_words, llama3_words}) {
    const Regex regex(expression);
    const WordMatcher match = word_matcher_for(expression);
    std::mt19937 random(expression.size());
    for (int round = 0; round < 100'000; ++round) {
      const std::string text = draw_text(random);
      ASSERT_EQ(regex.find(text, 0), (Range{0, match(text)}))
          << expression << " on " << testing::PrintToString(text);
    }
  }
}

// Case folding could let any character stand for a contraction's letters.
TEST(WordMatcher, TakesTheContractionsThatOnigurumaTakes) {
  const Regex regex(qwen2_words);
  const WordMatcher match = word_matcher_for(qwen2_words);
  for (char32_t code = 0; code < 0x20000; ++code) {
    if (code >= 0xD800 && code < 0xE000) continue;
    for (const char* start : {"'", "'l", "'r"}) {
      const std::string text = start + to_utf8(code) + "ee";
      ASSERT_EQ(regex.find(text, 0), (Range{0, match(text)})) << text;
    }
  }
}

}  // namespace
}  // namespace weft::tokenizer
