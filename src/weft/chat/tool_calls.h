#pragma once

#include "weft/chat/chat_template.h"

namespace weft {

struct ToolCallFormat;

/// Finds the tool calls in what a model has written, in the format of its chat template.
class ToolCallParser {
 public:
  /// Renders a sample call, and picks the format that reads it back. Throws an InputError if none
  /// does. `tools` are the schemas, which say which arguments are text.
  ToolCallParser(const ChatTemplate& chat_template, Json tools);

  /// The assistant's message, with `tool_calls` if it has well-formed ones. `answer` is without its
  /// stop token.
  Json parse(std::string_view answer) const;

  /// How much of an answer that is still being written is text, whatever follows. The answer is
  /// without its reasoning.
  size_t size_before_calls(std::string_view answer) const;

  /// What follows the stop token of a turn that calls tools: the `results`, which are messages, and
  /// the next generation prompt. That is the returned text from the returned byte on.
  std::pair<ChatText, int64_t> render_results(const Json& results, const Json& variables) const;

 private:
  const ChatTemplate& template_;
  Json tools_;
  const ToolCallFormat* format_ = nullptr;
};

}  // namespace weft
