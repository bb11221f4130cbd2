#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/tokenizer/tokenizer.h"

namespace weft::tokenizer {

/// Tokens and their ids, in both directions. The ids may have gaps.
class Vocabulary {
 public:
  /// Reserves room for `count` tokens; `add` grows it as needed.
  explicit Vocabulary(size_t count = 0);

  /// If a token or an id is added twice, the last call wins.
  void add(std::string_view token, TokenId id);

  std::optional<TokenId> id_of(std::string_view token) const;

  /// Null for an id without a token.
  const std::string* token_of(TokenId id) const {
    return id >= 0 && id < id_limit() && by_id_[id] >= 0 ? &entries_[by_id_[id]].token : nullptr;
  }

  int64_t count() const { return std::ssize(entries_); }
  /// One more than the largest id.
  int64_t id_limit() const { return std::ssize(by_id_); }
  /// Whether some id was given to two tokens.
  bool shares_ids() const { return shares_ids_; }

 private:
  struct Entry {
    std::string token;
    TokenId id;
  };

  struct Slot {
    uint32_t hash = 0;
    int32_t entry = -1;
  };

  size_t slot_of(std::string_view token, uint32_t hash) const;

  std::vector<Entry> entries_;
  std::vector<Slot> slots_;  ///< a hash table with linear probing, at most half full
  std::vector<int32_t> by_id_;
  bool shares_ids_ = false;
};

}  // namespace weft::tokenizer
