// The input is a chat template, and perhaps a NUL byte and a list of messages as JSON.

#include "fuzzing.h"
#include "weft/chat/chat_template.h"

namespace weft::fuzz {
namespace {

const TemplateContext context{.named = {{"bos_token", "<s>"}, {"eos_token", "</s>"}},
                              .special = {"<s>", "</s>", "<go>", "<end>", "<stop>", "</call>"},
                              .now = std::tm{.tm_mday = 1, .tm_year = 124}};

const Json usual_messages = Json::parse(R"([
  {"role": "user", "content": "né 世界"},
  {"role": "assistant", "tool_calls": [{"function": {"name": "add", "arguments": {"a": 1.5}}}]},
  {"role": "tool", "content": ""},
  {"role": "assistant", "content": " <think>a</think> b\n"}])");

const Json tools = Json::parse(R"([{"type": "function", "function": {"name": "add"}}])");

}  // namespace

void try_input(std::string_view bytes) {
  const auto [source, json] = split_at_nul(bytes);
  const Chat chat{json.empty() ? usual_messages : parse_json(json, "chat"), tools};
  for (const ChatText& example :
       ChatTemplate(source, "fuzz.jinja", context).render_examples(chat)) {
    require_utf8(example.text);
    for (const std::vector<Range>* ranges : {&example.targets, &example.quoted_tokens}) {
      int64_t end = 0;
      for (const Range range : *ranges) {
        require(end <= range.begin && range.begin < range.end);
        end = range.end;
      }
      require(end <= std::ssize(example.text));
    }
  }
}

}  // namespace weft::fuzz
