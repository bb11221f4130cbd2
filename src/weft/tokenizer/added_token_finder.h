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

/// Finds added tokens in text, by leftmost-longest match.
class AddedTokenFinder {
 public:
  /// A match, and the search state. The spaces that a token strips may contain another token, so
  /// the search continues from `resume`.
  struct Match {
    TokenId id = 0;
    Range bytes;
    int64_t resume = 0;
  };

  /// A finder with no tokens.
  AddedTokenFinder() = default;

  /// Finds the tokens that are matched against the raw text.
  static AddedTokenFinder before_normalizing(std::span<const AddedToken> tokens);
  /// Finds the tokens that are matched against the normalized text. They are normalized too.
  static AddedTokenFinder after_normalizing(std::span<const AddedToken> tokens,
                                            const Normalizer& normalizer);

  /// Pass `{}` as `previous` to get the first match.
  std::optional<Match> next(std::string_view text, const Match& previous) const;

  /// Whether no token can span the joint, end at it, or strip the character before it.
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
