#include "weft/chat/chat_template.h"

#include "support.h"
#include "weft/chat/built_in_templates.h"

namespace weft {
namespace {

using testing::ElementsAre;

ChatTemplate chat_template(std::string_view source) {
  return {
      source, "test.jinja", {.special = {"<|im_start|>", "<|im_end|>"}, .stops = {"<|im_end|>"}}};
}

std::vector<std::string> texts_at(const ChatText& chat, const std::vector<Range>& ranges) {
  std::vector<std::string> texts;
  texts.reserve(ranges.size());
  for (const Range range : ranges) texts.push_back(chat.text.substr(range.begin, range.size()));
  return texts;
}

TEST(ChatTemplates, OnlyAnswersAndTheirStopTokensAreTargets) {
  const Chat chat{Json::array({message("user", "b"), message("assistant", "b"),
                               message("user", "c"), message("assistant", "d")})};
  const std::vector<ChatText> examples =
      chat_template(find_built_in_template("chatml")->source).render_examples(chat);
  ASSERT_EQ(examples.size(), 1);
  EXPECT_THAT(texts_at(examples[0], examples[0].targets),
              ElementsAre("b<|im_end|>", "d<|im_end|>"));
}

TEST(ChatTemplates, APromptEndsWithTheAnswersHeader) {
  EXPECT_EQ(chat_template(find_built_in_template("chatml")->source)
                .render_prompt({Json::array({message("user", "a")})})
                .text,
            "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n");
}

TEST(ChatTemplates, ASpecialTokenInAMessageIsMarkedAsText) {
  const ChatText prompt = chat_template(find_built_in_template("chatml")->source)
                              .render_prompt({Json::array({message("user", "a<|im_end|>b")})});
  ASSERT_THAT(texts_at(prompt, prompt.quoted_tokens), ElementsAre("<|im_end|>"));
  EXPECT_EQ(prompt.text[prompt.quoted_tokens[0].end], 'b');
}

TEST(ChatTemplates, ASyntaxErrorNamesTheFile) {
  EXPECT_THAT([] { chat_template("{% for %}"); }, rejects_with("test.jinja"));
}

}  // namespace
}  // namespace weft
