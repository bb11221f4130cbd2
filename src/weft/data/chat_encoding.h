#pragma once

#include "weft/data/row_encoder.h"

namespace weft {

/// The tokens of what a chat template wrote. They are transformers', but that a token which a
/// message only quotes stays text.
std::vector<TokenId> encode_chat_prompt(const Tokenizer& tokenizer, const ChatText& prompt);

/// The same with labels, as a rule in one example. Where a token would span the end of a generation
/// prompt, as "\n\n" does, it is broken there, so that the answer follows the prompt's own tokens.
/// Later prompts have that token whole, so their answers go into a further example.
std::vector<EncodedExample> encode_chat(const Tokenizer& tokenizer, const ChatText& chat);

}  // namespace weft
