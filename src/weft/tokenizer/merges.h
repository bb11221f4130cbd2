#pragma once

#include <cstdint>
#include <vector>

#include "weft/tokenizer/model.h"

namespace weft::tokenizer {

/// The BPE merge rules: which two adjacent tokens become one, and in what order.
class Merges {
 public:
  /// Makes room for `count` rules.
  explicit Merges(size_t count);

  /// Each rule ranks after those before it.
  void add(TokenId left, TokenId right, TokenId merged);

  /// Merges the best-ranked pair, the leftmost among equals, until no rule applies. Takes
  /// O(n log n) time, since a word may be a whole document.
  void apply(std::vector<Token>& tokens) const;

 private:
  static constexpr uint64_t no_pair = UINT64_MAX;

  struct Rule {
    uint64_t pair = no_pair;
    uint32_t rank = 0;
    TokenId merged = 0;
  };

  size_t slot_of(uint64_t pair) const;
  const Rule* find(TokenId left, TokenId right) const;

  std::vector<Rule> slots_;  ///< a hash table with linear probing, at most half full
  uint32_t count_ = 0;
};

}  // namespace weft::tokenizer
