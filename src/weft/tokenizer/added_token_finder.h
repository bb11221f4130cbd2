#pragma once

#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "weft/tokenizer/added_tokens.h"
#include "weft/tokenizer/normalizer.h"
#include "weft/tokenizer/trie.h"

namespace weft::tokenizer {

/// Finds added tokens in text: the leftmost, and there the longest.
class AddedTokenFinder {
 public:
  /// The search's state. Stripped spaces may hold another token, so it goes on from `resume`.
  struct Match {
    TokenId id = 0;
    Range bytes;
    int64_t resume = 0;
  };

  /// Finds none.
  AddedTokenFinder() = default;

  /// For the tokens that are looked for in the caller's text.
  static AddedTokenFinder before_normalizing(std::span<const AddedToken> tokens);
  /// For the others, which are normalized like the text.
  static AddedTokenFinder after_normalizing(std::span<const AddedToken> tokens,
                                            const Normalizer& normalizer);

  /// Pass `{}` for the first.
  std::optional<Match> next(std::string_view text, const Match& previous) const;

  /// Whether no token can hold the joint, end at it, or strip the character before it.
  bool can_cut(Joint joint) const;

 private:
  explicit AddedTokenFinder(std::vector<AddedToken> tokens);

  std::vector<AddedToken> tokens_;
  Trie trie_;
  std::set<Joint> inner_joints_;
  std::set<char32_t> last_characters_;
  bool strips_ = false;
};

}  // namespace weft::tokenizer
