#pragma once

#include <bitset>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weft/text/tokenizer/normalizer.h"
#include "weft/text/tokenizer/vocabulary.h"

namespace weft::tokenizer {

/// A token that is taken out of the text whole, before the model sees what is left.
struct AddedToken {
  std::string content;
  bool special = false;
  bool normalized = false;   ///< looked for after normalization, not before
  bool lstrip = false;       ///< takes the white space before it
  bool rstrip = false;       ///< and after it
  bool single_word = false;  ///< not found inside a word
  TokenId id = 0;
};

/// Reads an object, or just the content. The id is left to `AddedTokens::add`.
AddedToken read_added_token(const Field& field, bool always_special);

/// The added tokens, on top of a model's vocabulary, which must outlive them.
class AddedTokens {
 public:
  explicit AddedTokens(const Vocabulary& model) : model_(&model) {}

  /// A known token keeps its id and takes the new flags; a new one gets the next id. The content
  /// must not be empty.
  TokenId add(AddedToken token);

  /// Null unless the token was added.
  AddedToken* find(std::string_view content);
  std::span<const AddedToken> all() const { return tokens_; }

  /// These three cover the model's vocabulary too.
  std::optional<TokenId> id_of(std::string_view token) const;
  const std::string* token_of(TokenId id) const;
  int64_t id_limit() const;

 private:
  const Vocabulary* model_;
  Vocabulary added_;
  std::vector<AddedToken> tokens_;
  TextMap<size_t> positions_;
};

/// Finds added tokens in text: the leftmost, and there the longest.
class AddedTokenFinder {
 public:
  /// The search's state. Stripped spaces may hold another token, so it goes on from `resume`.
  struct Match {
    TokenId id = 0;
    Range bytes;
    int64_t resume = 0;
  };

  /// For the tokens that are looked for in the caller's text.
  static AddedTokenFinder before_normalizing(std::span<const AddedToken> tokens);
  /// For the others, which are normalized like the text.
  static AddedTokenFinder after_normalizing(std::span<const AddedToken> tokens,
                                            const Normalizer& normalizer);

  /// Pass `{}` for the first.
  std::optional<Match> next(std::string_view text, const Match& previous) const;

 private:
  struct Node {
    std::vector<std::pair<char, size_t>> children;
    std::optional<AddedToken> token;
  };

  void add(const AddedToken& token);
  std::optional<size_t> child(size_t node, char byte) const;
  const AddedToken* longest_prefix(std::string_view text) const;

  std::vector<Node> trie_{1};
  std::bitset<256> first_bytes_;
};

}  // namespace weft::tokenizer
