#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weft/tokenizer/field.h"
#include "weft/tokenizer/vocabulary.h"

namespace weft::tokenizer {

/// A token that is split off the text whole, before the tokenizer's model (BPE or Unigram) runs.
struct AddedToken {
  std::string content;
  bool special = false;
  bool normalized = false;   ///< matched after normalization, not before
  bool lstrip = false;       ///< absorbs the white space before it
  bool rstrip = false;       ///< absorbs the white space after it
  bool single_word = false;  ///< not matched inside a word
  TokenId id = 0;
};

/// Reads a token object, or a plain string. `AddedTokens::add` assigns the id.
AddedToken read_added_token(const Field& field, bool always_special);

Json to_json(const AddedToken& token, bool with_id);

/// The added tokens, on top of a model's vocabulary. The vocabulary must outlive this object.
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
  std::map<std::string, size_t, std::less<>> positions_;
};

/// Tokens with the same id keep their order.
std::vector<AddedToken> in_order_of_id(std::vector<AddedToken> tokens);

}  // namespace weft::tokenizer
