#include "weft/tokenizer/added_tokens.h"

#include <algorithm>

namespace weft::tokenizer {

AddedToken read_added_token(const Field& field, bool always_special) {
  if (field.is_text()) {
    return {.content = field.text(), .special = always_special, .normalized = !always_special};
  }
  const bool special = field["special"].flag_or(false) || always_special;
  return {.content = field["content"].text(),
          .special = special,
          .normalized = field["normalized"].flag_or(!special),
          .lstrip = field["lstrip"].flag_or(false),
          .rstrip = field["rstrip"].flag_or(false),
          .single_word = field["single_word"].flag_or(false)};
}

Json to_json(const AddedToken& token, bool with_id) {
  Json json{
      {"id", token.id},          {"content", token.content}, {"single_word", token.single_word},
      {"lstrip", token.lstrip},  {"rstrip", token.rstrip},   {"normalized", token.normalized},
      {"special", token.special}};
  if (!with_id) json.erase("id");
  return json;
}

TokenId AddedTokens::add(AddedToken token) {
  const auto next_id = static_cast<TokenId>(std::max(model_->count(), added_.id_limit()));
  const TokenId id = id_of(token.content).value_or(next_id);
  token.id = id;
  if (AddedToken* known = find(token.content)) {
    token.special |= known->special;
    *known = std::move(token);
  } else {
    added_.add(token.content, id);
    positions_.emplace(token.content, tokens_.size());
    tokens_.push_back(std::move(token));
  }
  return id;
}

AddedToken* AddedTokens::find(std::string_view content) {
  const auto found = positions_.find(content);
  return found == positions_.end() ? nullptr : &tokens_[found->second];
}

std::optional<TokenId> AddedTokens::id_of(std::string_view token) const {
  const std::optional<TokenId> id = added_.id_of(token);
  return id ? id : model_->id_of(token);
}

const std::string* AddedTokens::token_of(TokenId id) const {
  const std::string* token = added_.token_of(id);
  return token ? token : model_->token_of(id);
}

int64_t AddedTokens::id_limit() const { return std::max(added_.id_limit(), model_->id_limit()); }

std::vector<AddedToken> in_order_of_id(std::vector<AddedToken> tokens) {
  std::ranges::stable_sort(tokens, {}, &AddedToken::id);
  return tokens;
}

}  // namespace weft::tokenizer
