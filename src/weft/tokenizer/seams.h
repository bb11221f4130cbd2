#pragma once

#include <bitset>
#include <string_view>

#include "weft/tokenizer/joint.h"
#include "weft/tokenizer/unicode.h"

namespace weft::tokenizer {

/// A seam is a joint (see joint.h) that no BPE merge crosses. Splitting a word at its seams does
/// not change its tokens, so text that no pre-tokenizer splits, like Mistral's, still has short
/// parts.
class Seams {
 public:
  /// Registers a character that is a token of its own until it is merged. A character that is
  /// dropped, or fused into an unknown token, has no seam beside it.
  void add_character(char32_t code) {
    if (code < known_.size()) known_.set(code);
  }
  void add_all_characters() { knows_all_ = true; }

  void add_merge(std::string_view left, std::string_view right) {
    if (left.empty() || right.empty()) return;
    crossed_.set(hash({character_before(left, left.size()).code, character_at(right, 0).code}));
  }

  /// May miss a few seams, because merges are stored by hash.
  bool has(Joint joint) const {
    return !crossed_[hash(joint)] && (knows_all_ || (knows(joint.left) && knows(joint.right)));
  }

  /// The first seam after byte `at`, or the word's end.
  int64_t next(std::string_view word, int64_t at) const {
    Character left = character_at(word, at);
    for (at += left.size; at < std::ssize(word); at += left.size) {
      const Character right = character_at(word, at);
      if (has({left.code, right.code})) break;
      left = right;
    }
    return at;
  }

 private:
  static constexpr int hash_bits = 20;

  /// A left character's ASCII neighbours share a cache line.
  static size_t hash(Joint joint) {
    constexpr uint32_t golden_ratio = 0x9E3779B1;
    return (((joint.left * golden_ratio) >> (32 - hash_bits)) ^ joint.right) % (1 << hash_bits);
  }

  bool knows(char32_t code) const { return code < known_.size() && known_[code]; }

  std::bitset<1 << hash_bits> crossed_;
  std::bitset<0x10000> known_;
  bool knows_all_ = false;
};

}  // namespace weft::tokenizer
