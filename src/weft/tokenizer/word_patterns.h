#pragma once

#include <cstdint>
#include <string_view>

// The regexes that most tokenizers split words with, and plain matchers for them.
// Oniguruma allocates and copies its stack for every match, which doubles the time to tokenize.

namespace weft::tokenizer {

/// A ByteLevel pre-tokenizer implies this one.
constexpr std::string_view gpt2_words =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

constexpr std::string_view qwen2_words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr std::string_view llama3_words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";

/// Returns the size of the match at the start of `text`, which is valid UTF-8 and not empty.
using WordMatcher = int64_t (*)(std::string_view text);

/// Null unless `expression` is one of the above.
WordMatcher word_matcher_for(std::string_view expression);

}  // namespace weft::tokenizer
