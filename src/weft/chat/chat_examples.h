#pragma once

#include "weft/chat/template_style.h"

namespace weft {

/// The texts to train a chat on, in the order of their answers. Each answer is a target in one of
/// them, where it follows its generation prompt. As a rule that is the whole rendering. Where the
/// template rewrites earlier turns, an answer gets a text of its own.
std::vector<ChatText> make_examples(const jinja::Template& source, const TemplateStyle& style,
                                    const ChatRenderer& renderer, const Json& messages,
                                    const ChatTargets& targets);

/// The prompt from which the next answer is generated. An InputError if it lacks a message.
ChatText make_prompt(const jinja::Template& source, const TemplateStyle& style,
                     const ChatRenderer& renderer, size_t messages);

}  // namespace weft
