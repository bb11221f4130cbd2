#include "weft/completion/tool_runner.h"

#include "weft/data/chat_encoding.h"
#include "weft/job/user_code.h"

namespace weft {

ToolCallParser make_tool_call_parser(const ModelText& text) {
  const ChatTemplate& chat_template = text.chat_template();
  try {
    ToolCallParser parser(chat_template, text.source().tools);
    const Json name = text.source().tools[0]["function"]["name"];
    parser.render_results(Json::array({{{"role", "tool"}, {"name", name}, {"content", "3"}}}), {});
    return parser;
  } catch (const InputError& error) {
    reject(
        "tools cannot be used with this chat template: {}\nTake a model that was trained to call "
        "tools, or teach this one with --chat_template chatml.",
        error.what());
  }
}

ToolRunner::ToolRunner(const ModelText& text, double timeout)
    : text_(text), parser_(make_tool_call_parser(text)), timeout_(timeout) {}

Json ToolRunner::calls_in(std::span<const TokenId> turn) const {
  Json parsed = parser_.parse(text_.tokenizer().decode(turn, /*skip_special_tokens=*/false));
  return parsed.contains("tool_calls") ? parsed : Json();
}

void ToolRunner::start(int64_t id, const Json& turn) {
  Json calls = Json::array();
  for (const Json& call : turn["tool_calls"]) calls.push_back(call["function"]);
  unsent_.push_back({{"id", id}, {"calls", calls}});
  ++running_;
}

std::vector<ToolResults> ToolRunner::collect(double seconds) {
  if (running_ == 0) return {};
  const std::optional<Json> reply =
      ask_user_code({{"call_tools", std::exchange(unsent_, Json::array())},
                     {"timeout", timeout_},
                     {"wait", seconds}});
  std::vector<ToolResults> all;
  if (!reply) return all;
  for (const Json& each : reply->at("results"))
    all.push_back({each.at("id"), each.at("messages"), each.at("failures")});
  running_ -= std::ssize(all);
  return all;
}

std::optional<std::vector<TokenId>> ToolRunner::encode(const Json& results,
                                                       const Json& variables) const {
  try {
    const auto [prompt, start] = parser_.render_results(results, variables);
    return encode_rest_of_prompt(text_.tokenizer(), prompt, start);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace weft
