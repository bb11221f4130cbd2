#pragma once

#include "weft/chat/template_style.h"

namespace weft {

/// The training texts of a chat, in the order of their answers. Each answer is a target in one
/// text, where it follows its generation prompt. Usually the whole rendered chat is the only text.
/// If the template rewrites earlier turns, an answer gets a text of its own.
std::vector<ChatText> make_examples(const jinja::Template& source, const TemplateStyle& style,
                                    const ChatRenderer& renderer, const Json& messages,
                                    const ChatTargets& targets);

/// The prompt for generating the next answer. Throws an InputError if the template drops a message.
ChatText make_prompt(const jinja::Template& source, const TemplateStyle& style,
                     const ChatRenderer& renderer, size_t messages);

}  // namespace weft
