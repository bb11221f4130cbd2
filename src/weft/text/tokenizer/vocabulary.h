#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "weft/text/tokenizer.h"

namespace weft::tokenizer {

struct TextHash : std::hash<std::string_view> {
  using is_transparent = void;
};

/// Takes a string_view for look-ups.
template <typename Value>
using TextMap = std::unordered_map<std::string, Value, TextHash, std::equal_to<>>;

/// Tokens and their ids, in both directions. The ids may have gaps.
class Vocabulary {
 public:
  void reserve(size_t count) { ids_.reserve(count); }

  void add(std::string_view token, TokenId id) {
    ids_.insert_or_assign(std::string(token), id);
    if (id >= id_limit()) tokens_.resize(id + 1);
    tokens_[id] = token;
  }

  std::optional<TokenId> id_of(std::string_view token) const {
    const auto found = ids_.find(token);
    return found == ids_.end() ? std::nullopt : std::optional(found->second);
  }

  /// Null for an id without a token.
  const std::string* token_of(TokenId id) const {
    return id >= 0 && id < id_limit() && tokens_[id] ? &*tokens_[id] : nullptr;
  }

  int64_t count() const { return std::ssize(ids_); }
  /// One more than the largest id.
  int64_t id_limit() const { return std::ssize(tokens_); }

 private:
  TextMap<TokenId> ids_;
  std::vector<std::optional<std::string>> tokens_;
};

}  // namespace weft::tokenizer
