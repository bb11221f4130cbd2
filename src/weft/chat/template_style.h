#pragma once

#include "weft/chat/chat_renderer.h"
#include "weft/chat/chat_template.h"
#include "weft/chat/token_set.h"

namespace weft {

/// What weft knows of a chat template. It is found by rendering a few short chats, so no template
/// needs code of its own.
struct TemplateStyle {
  MessageFormat format;

  std::string end_of_turn;   ///< the token at which an answer stops; empty if there is none
  std::string end_of_calls;  ///< the same for tool calls
  TokenSet stop_tokens;      ///< those two, and the model's own

  /// The tokens that open and close turns, which a message must not be able to forge.
  TokenSet framing_tokens;

  /// What the template writes after a chat's last answer, and the model is not to generate.
  std::string trailer;
  /// What the generation prompt has beyond an answer's header, such as an empty reasoning block.
  std::string prefill;
  /// The assistant's header, for an answer that opens a chat and so has no generation prompt.
  std::string header;
  /// What stands before and after an answer's reasoning, where the template has a place for it.
  std::string reasoning_start;
  std::string reasoning_end;
  /// Such as "enable_thinking=true", if the template has a switch for its reasoning.
  std::string thinking_switch;
};

/// A template that refuses those chats gets the defaults, but one that never ends is an InputError.
TemplateStyle learn_style(const jinja::Template& source, const jinja::Entries& defaults,
                          const TemplateContext& context);

/// The template's own text between a prompt's last message and its answer, as the generation prompt
/// has it and as a rendering with the answer has it, from where the two differ.
struct HeaderMismatch {
  std::string_view in_prompt;
  std::string_view in_answer;
  int64_t answer_begin;  ///< where `in_answer` starts in its rendering
};

HeaderMismatch compare_headers(const ChatRenderer& chat, const jinja::Text& prompt,
                               const jinja::Text& with_answer, size_t answer);

}  // namespace weft
