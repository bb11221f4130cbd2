#pragma once

#include "weft/chat/tool_calls.h"

namespace weft {

/// Takes an answer apart while it is written: its reasoning, its text and its tool calls. The parts
/// do not depend on how the answer is cut into pieces.
class AnswerSplitter {
 public:
  struct Parts {
    std::string reasoning;
    std::string content;
    Json tool_calls;  ///< as in `ToolCallParser::parse`, and only at the end
  };

  /// The end of the prompt may have opened the reasoning. `parser` is null without tools.
  AnswerSplitter(std::string_view end_of_prompt, const ToolCallParser* parser);

  /// What has become certain with this piece.
  Parts push(std::string_view piece, bool is_last);

 private:
  enum class Stage { start, reasoning, after_reasoning, content };

  /// Each returns whether it has moved on to another stage.
  bool read_opening(bool is_last);
  bool read_reasoning(bool is_last, Parts& parts);
  void read_content(bool is_last, Parts& parts);

  const ToolCallParser* parser_;
  Stage stage_ = Stage::start;
  std::string_view closing_tag_;
  std::string text_;  ///< of this stage
  size_t given_ = 0;  ///< the bytes of `text_` that were returned or skipped
};

}  // namespace weft
