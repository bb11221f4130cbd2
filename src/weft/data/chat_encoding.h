#pragma once

#include "weft/data/row_encoder.h"

namespace weft {

/// Tokenizes a rendered chat. The ids match transformers', except that a special token quoted
/// inside a message is encoded as plain text.
std::vector<TokenId> encode_chat_prompt(const Tokenizer& tokenizer, const ChatText& prompt);

/// The tokens of the prompt from byte `from` on.
std::vector<TokenId> encode_rest_of_prompt(const Tokenizer& tokenizer, const ChatText& prompt,
                                           int64_t from);

/// Like `encode_chat_prompt`, but with labels. Usually returns one example. If a token would span
/// the end of a generation prompt, as "\n\n" can, it is split there, so that the answer follows
/// exactly the prompt's tokens. Later prompts contain that token unsplit, so their answers go into
/// an additional example.
std::vector<EncodedExample> encode_chat(const Tokenizer& tokenizer, const ChatText& chat);

}  // namespace weft
