#pragma once

#include <string>
#include <vector>

#include "weft/tokenizer/added_tokens.h"
#include "weft/tokenizer/tokenizer_folder.h"

namespace weft::tokenizer {

struct DeclaredTokens {
  Roles roles;
  std::vector<std::string> extras;  ///< transformers' `additional_special_tokens`
};

/// Adds the tokens that tokenizer.json (`root`) and the files beside it declare, as transformers 5
/// does. `default_roles` fills the roles that no file mentions.
DeclaredTokens add_declared_tokens(const TokenizerFolder& folder, const Field& root,
                                   const Roles& default_roles, AddedTokens& tokens);

/// The tokens under `added_tokens_decoder` in tokenizer_config.json, in order of id.
std::vector<AddedToken> read_listed_tokens(const Field& config);

}  // namespace weft::tokenizer
