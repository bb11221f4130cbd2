// The input is the body of a request to `weft serve`, and perhaps a NUL byte and the model's
// answer.

#include "fuzzing.h"
#include "weft/chat/answer_splitter.h"
#include "weft/chat/built_in_templates.h"
#include "weft/serve/api_request.h"

namespace weft::fuzz {
namespace {

const ChatTemplate& chatml() {
  static const ChatTemplate instance(find_built_in_template("chatml")->source, "chatml",
                                     {.special = {"<|im_start|>", "<|im_end|>"}});
  return instance;
}

/// An answer's parts must not depend on how it arrives.
void split_answer(std::string_view answer, const ToolCallParser* parser) {
  const AnswerSplitter::Parts whole = AnswerSplitter("", parser).push(answer, /*is_last=*/true);
  AnswerSplitter splitter("", parser);
  AnswerSplitter::Parts joined;
  for (size_t at = 0; at <= answer.size(); ++at) {
    const AnswerSplitter::Parts parts = splitter.push(answer.substr(at, 1), at == answer.size());
    joined = {joined.reasoning + parts.reasoning, joined.content + parts.content, parts.tool_calls};
  }
  require(joined.reasoning == whole.reasoning && joined.content == whole.content &&
          joined.tool_calls == whole.tool_calls);
}

}  // namespace

void try_input(std::string_view bytes) {
  const auto [body, answer] = split_at_nul(bytes);
  const bool is_chat = body.find("\"messages\"") != std::string_view::npos;
  const ApiRequest request = parse_api_request(body, is_chat, {});
  require(request.is_chat() == is_chat && request.sampling.num_generations >= 1);
  if (!is_chat) return;
  require_utf8(chatml().render_prompt(request.chat).text);
  std::optional<ToolCallParser> parser;
  if (!request.chat.tools.is_null()) parser.emplace(chatml(), request.chat.tools);
  split_answer(answer, parser ? &*parser : nullptr);
}

}  // namespace weft::fuzz
