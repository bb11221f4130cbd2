#include "weft/chat/answer_splitter.h"

#include "support.h"

namespace weft {
namespace {

using Split = std::tuple<std::string, std::string, std::string>;

/// The reasoning, the content and the calls. Every size of piece must give the same.
Split split(std::string_view prompt, std::string_view answer,
            const ToolCallParser* parser = nullptr) {
  std::vector<Split> all;
  for (size_t size = 1; size <= answer.size(); ++size) {
    AnswerSplitter splitter(prompt, parser);
    auto& [reasoning, content, calls] = all.emplace_back();
    for (size_t at = 0; at < answer.size(); at += size) {
      const auto parts = splitter.push(answer.substr(at, size), at + size >= answer.size());
      reasoning += parts.reasoning;
      content += parts.content;
      for (const Json& call : parts.tool_calls) calls += call["function"].dump();
    }
  }
  EXPECT_THAT(all, testing::Each(all.front()));
  return all.front();
}

TEST(AnswerSplitter, FindsEachFamilysReasoning) {
  const Split expected{"a < b", "c", ""};
  EXPECT_EQ(split("", "\n<think>\na < b\n</think>\n\nc"), expected);
  EXPECT_EQ(split("assistant\n<think>\n", "a < b</think>c"), expected);
  EXPECT_EQ(split("", "[THINK]a < b[/THINK]c"), expected);
  EXPECT_EQ(split("", "<|channel>thought\na < b\n<channel|>c"), expected);
  EXPECT_EQ(split("",
                  "<|channel|>analysis<|message|>a < "
                  "b<|end|><|start|>assistant<|channel|>final<|message|>c"),
            expected);
}

TEST(AnswerSplitter, KeepsAllOtherText) {
  EXPECT_EQ(split("<think>\n\n</think>\n\n", " a <think>b</think> "),
            Split("", " a <think>b</think> ", ""));
  EXPECT_EQ(split("", "<thin"), Split("", "<thin", ""));
  EXPECT_EQ(split("", "<think>cut </th"), Split("cut </th", "", ""));
}

/// A template that writes a call between those texts.
ChatTemplate template_with_calls(std::string_view before, std::string_view call) {
  return {fmt::format("{{{{ tools | tojson }}}}{{% for m in messages %}}<go>{{{{ m.role }}}}:{{{{ "
                      "m.content }}}}"
                      "{{% for c in m.tool_calls or [] %}}{{% set f = c.function %}}{}{}{{% endfor "
                      "%}}<end>{{% endfor %}}"
                      "{{% if add_generation_prompt %}}<go>assistant:{{% endif %}}",
                      before, call),
          "test.jinja",
          {.special = {"<go>", "<end>"}}};
}

TEST(AnswerSplitter, HoldsBackTheCallsOfEachFormat) {
  const Json tools = Json::parse(R"([{"type": "function", "function": {"name": "f"}}])");
  const std::string each = "{% for k, v in f.arguments.items() %}";
  const std::vector<std::array<std::string, 3>> formats{
      {"<tool_call>", "{{ f | tojson }}</tool_call>",
       R"({"name": "f", "arguments": {"a": 1}}</tool_call>)"},
      {"[TOOL_CALLS]", "{{ f.name }}[ARGS]{{ f.arguments | tojson }}", R"(f[ARGS]{"a": 1})"},
      {"<tool_call><function=",
       "{{ f.name }}>" + each +
           "<parameter={{ k }}>{{ v }}</parameter>{% endfor %}</function></tool_call>",
       "f><parameter=a>1</parameter></function></tool_call>"},
      {"<tool_call>",
       "{{ f.name }}" + each +
           "<arg_key>{{ k }}</arg_key><arg_value>{{ v }}</arg_value>{% endfor %}</tool_call>",
       "f<arg_key>a</arg_key><arg_value>1</arg_value></tool_call>"},
      {"<|tool_call_start|>",
       "[{{ f.name }}(" + each +
           "{{ k }}={{ v | tojson }}{{ '' if loop.last else ', ' }}{% endfor %})]",
       "[f(a=1)]"},
      {"", "{{ f | tojson }}", R"({"name": "f", "parameters": {"a": 1}})"},
  };
  for (const auto& [opening, source, call] : formats) {
    const ChatTemplate chat_template = template_with_calls(opening, source);
    const ToolCallParser parser(chat_template, tools);
    const std::string text = opening.empty() ? "" : "Let me see.";
    EXPECT_EQ(split("", fmt::format("<think>r</think>{}\n{}{}", text, opening, call), &parser),
              Split("r", text, R"({"name":"f","arguments":{"a":1}})"));
    const std::string cut = text + opening + call.substr(0, 4);
    EXPECT_EQ(split("", cut, &parser), Split("", cut, ""));
  }
}

}  // namespace
}  // namespace weft
