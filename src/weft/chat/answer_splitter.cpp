#include "weft/chat/answer_splitter.h"

#include "weft/chat/think_tags.h"

namespace weft {
namespace {

struct OpeningTag {
  std::string_view text;
  std::string_view closing;  ///< of the reasoning that it opens; empty if the content follows
};

constexpr auto opening_tags = std::to_array<OpeningTag>({
    {think_open, think_close},
    {"[THINK]", "[/THINK]"},              // Mistral
    {"<|channel>thought", "<channel|>"},  // Gemma 4
    {"<|channel|>analysis<|message|>",
     "<|end|><|start|>assistant"},  // gpt-oss, as are the next two
    {"<|channel|>final<|message|>", ""},
    {"<|channel|>commentary", ""},
});

constexpr std::string_view white_space = " \t\r\n";

size_t leading_space(std::string_view text) {
  return std::min(text.find_first_not_of(white_space), text.size());
}

size_t without_trailing_space(std::string_view text, size_t size) {
  return text.substr(0, size).find_last_not_of(white_space) + 1;
}

}  // namespace

AnswerSplitter::AnswerSplitter(std::string_view end_of_prompt, const ToolCallParser* parser)
    : parser_(parser) {
  for (const auto& [text, closing] : opening_tags) {
    if (closing.empty() || !ends_with_tag(end_of_prompt, text)) continue;
    stage_ = Stage::reasoning;
    closing_tag_ = closing;
  }
}

AnswerSplitter::Parts AnswerSplitter::push(std::string_view piece, bool is_last) {
  text_ += piece;
  Parts parts;
  while (stage_ != Stage::content) {
    if (!(stage_ == Stage::reasoning ? read_reasoning(is_last, parts) : read_opening(is_last)))
      return parts;
  }
  read_content(is_last, parts);
  return parts;
}

bool AnswerSplitter::read_opening(bool is_last) {
  const size_t space = leading_space(text_);
  const std::string_view start = std::string_view(text_).substr(space);
  for (const auto& [text, closing] : opening_tags) {
    if (start.starts_with(text)) {
      text_.erase(0, space + text.size());
      closing_tag_ = closing;
      stage_ = closing.empty() ? Stage::content : Stage::reasoning;
      return true;
    }
    if (!is_last && text.starts_with(start)) return false;
  }
  if (stage_ == Stage::after_reasoning) text_.erase(0, space);
  stage_ = Stage::content;
  return true;
}

bool AnswerSplitter::read_reasoning(bool is_last, Parts& parts) {
  const size_t closing = text_.find(closing_tag_, given_);
  const size_t certain =
      is_last ? std::min(closing, text_.size())
              : given_ + size_before_tag(std::string_view(text_).substr(given_), closing_tag_);
  const size_t first = std::max(given_, leading_space(text_));
  if (const size_t end = without_trailing_space(text_, certain); end > first) {
    parts.reasoning += text_.substr(first, end - first);
    given_ = end;
  }
  if (closing == std::string::npos) return false;
  text_.erase(0, closing + closing_tag_.size());
  given_ = 0;
  stage_ = Stage::after_reasoning;
  return true;
}

void AnswerSplitter::read_content(bool is_last, Parts& parts) {
  if (parser_ != nullptr && is_last)
    parts.tool_calls = parser_->parse(text_).value("tool_calls", Json());
  const bool may_have_calls = parser_ != nullptr && (!is_last || !parts.tool_calls.is_null());
  const size_t end = may_have_calls
                         ? without_trailing_space(text_, parser_->size_before_calls(text_))
                         : text_.size();
  if (end <= given_) return;
  parts.content = text_.substr(given_, end - given_);
  given_ = end;
}

}  // namespace weft
