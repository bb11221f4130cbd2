#pragma once

#include "weft/chat/answer_splitter.h"
#include "weft/serve/api_request.h"
#include "weft/serve/scheduler.h"

namespace weft {

/// Turns one sample into an item of a response's "choices". The arguments must outlive it.
class ChoiceWriter {
 public:
  /// `prompt` is the request's prompt for this choice as text, if it is to be echoed.
  ChoiceWriter(const ApiRequest& request, const Tokenizer& tokenizer, const ToolCallParser* parser,
               std::span<const TokenId> prompt_ids, std::string_view prompt, int64_t index);

  /// The item for the sample's next part, or null if there is nothing to tell. A request that does
  /// not stream gives the whole sample at once.
  Json write(SampleProgress progress);

  int64_t generated_tokens() const { return generated_tokens_; }

 private:
  Json write_chat(const SampleProgress& progress);
  Json write_completion(const SampleProgress& progress);
  Json chat_log_probs(std::span<const NewToken> tokens) const;
  Json completion_log_probs(std::span<const NewToken> tokens, bool starts_with_prompt);
  /// Returns the token's offset in the choice's text, in characters.
  int64_t pass_token(TokenId token);

  const ApiRequest& request_;
  const Tokenizer& tokenizer_;
  std::span<const TokenId> prompt_ids_;
  std::string_view prompt_;
  int64_t index_;
  AnswerSplitter splitter_;
  bool has_begun_ = false;
  int64_t generated_tokens_ = 0;
  int64_t offset_ = 0;
};

/// Such as "call_" and 24 random letters and digits.
std::string random_id(std::string_view prefix, size_t length = 24);

}  // namespace weft
