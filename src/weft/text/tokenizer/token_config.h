#pragma once

#include <map>
#include <string>

#include "weft/text/tokenizer/added_tokens.h"

namespace weft::tokenizer {

/// Adds the tokens of tokenizer.json, given as `root`, and those that the files beside it declare,
/// as transformers 5 does. Returns the special tokens by role.
///
/// Like transformers, it leaves `add_bos_token` and `add_eos_token` unread: where there is a
/// tokenizer.json, its post-processor decides.
std::map<std::string, std::string> add_declared_tokens(const Path& folder, const Field& root,
                                                       AddedTokens& tokens);

}  // namespace weft::tokenizer
