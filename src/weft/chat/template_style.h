#pragma once

#include "weft/chat/chat_renderer.h"
#include "weft/chat/chat_template.h"
#include "weft/chat/token_set.h"

namespace weft {

/// The conventions of a chat template. They are inferred by rendering a few short sample chats, so
/// no template needs code of its own.
struct TemplateStyle {
  MessageFormat format;

  std::string end_of_turn;   ///< the token at which an answer stops; empty if there is none
  std::string end_of_calls;  ///< the same for tool calls
  TokenSet stop_tokens;      ///< the two above, and the model's stop tokens

  /// The tokens that delimit turns. A message's content must not be able to forge them.
  TokenSet turn_delimiters;

  /// Text that the template writes after a chat's last answer, and that the model must not
  /// generate.
  std::string trailer;
  /// What the generation prompt adds after the assistant's header, such as an empty reasoning
  /// block.
  std::string prefill;
  /// The assistant's header, for an answer that opens a chat and so has no generation prompt.
  std::string header;
  /// The text before and after an answer's reasoning, if the template supports reasoning.
  std::string reasoning_start;
  std::string reasoning_end;
  /// Such as "enable_thinking=true", if the template has a switch for its reasoning.
  std::string thinking_switch;
};

/// Uses defaults if the template refuses the sample chats. Throws an InputError if rendering
/// exceeds its limits on work or memory.
TemplateStyle learn_style(const jinja::Template& source, const jinja::Entries& defaults,
                          const TemplateContext& context);

/// Compares the text that the template writes between a prompt's last message and the answer, in
/// the generation prompt and in a rendering that includes the answer. Both views start at the first
/// difference.
struct HeaderMismatch {
  std::string_view in_prompt;
  std::string_view in_answer;
  int64_t answer_begin;  ///< where `in_answer` starts in its rendering
};

HeaderMismatch compare_headers(const ChatRenderer& chat, const jinja::Text& prompt,
                               const jinja::Text& with_answer, size_t answer);

}  // namespace weft
