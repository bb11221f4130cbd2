#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weft/tokenizer/model.h"

namespace weft::tokenizer {

/// Caches the tokens of the words that one thread has seen recently. It grows to a few megabytes,
/// and is then cleared.
class WordCache {
 public:
  static constexpr int64_t longest_word = 64;

  struct ShortToken {
    TokenId id;
    uint8_t begin;
    uint8_t end;
  };
  /// Valid until the next `add`.
  using Tokens = std::span<const ShortToken>;

  std::optional<Tokens> find(std::string_view word) const {
    const Slot& slot = slots_[slot_of(word, hash_of(word))];
    if (slot.word_size == 0) return std::nullopt;
    return Tokens(tokens_.data() + slot.first_token, slot.token_count);
  }

  /// The word must be new, and neither empty nor longer than `longest_word`.
  Tokens add(std::string_view word, std::span<const Token> tokens);

 private:
  struct Slot {
    uint32_t hash;
    uint32_t word_start;
    uint32_t first_token;
    uint32_t token_count : 24;
    uint32_t word_size : 8;  ///< 0 in a free slot
  };

  static uint32_t hash_of(std::string_view word) { return std::hash<std::string_view>()(word); }

  std::string_view word_in(const Slot& slot) const {
    return {words_.data() + slot.word_start, slot.word_size};
  }

  size_t slot_of(std::string_view word, uint32_t hash) const {
    const size_t mask = slots_.size() - 1;
    for (size_t at = hash & mask;; at = (at + 1) & mask) {
      const Slot& slot = slots_[at];
      if (slot.word_size == 0 || (slot.hash == hash && word_in(slot) == word)) return at;
    }
  }

  void make_room();

  std::vector<Slot> slots_ = std::vector<Slot>(256);  ///< linear probing, at most half full
  size_t count_ = 0;
  std::string words_;
  std::vector<ShortToken> tokens_;
};

}  // namespace weft::tokenizer
