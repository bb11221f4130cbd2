#pragma once

#include <string>
#include <vector>

#include "weft/base/json.h"
#include "weft/base/range.h"

namespace weft {

/// A chat in transformers' format. An answer is an assistant message. Its reasoning is either its
/// `reasoning_content` or a <think> block at the start of its content. A message with a `weight` of
/// 0 is excluded from the loss.
struct Chat {
  Json messages;   ///< a list of objects with "role", and usually "content"
  Json tools;      ///< a list, or null
  Json variables;  ///< `chat_template_kwargs`: an object, or null
};

inline Json message(const char* role, const std::string& content) {
  return {{"role", role}, {"content", content}};
}

/// The message must have a role.
inline bool is_answer(const Json& message) {
  return message["role"].get_ref<const std::string&>() == "assistant";
}

/// Which parts of a chat count toward the loss.
struct ChatTargets {
  size_t first_message = 0;  ///< earlier messages are the prompt
  bool every_turn = false;   ///< train on all roles, not only on the assistant's turns
};

/// A rendered chat. All ranges are byte offsets, in increasing order.
struct ChatText {
  std::string text;
  /// Where a message's content contains a turn delimiter token. These ranges are tokenized as
  /// ordinary text.
  std::vector<Range> quoted_tokens;
  /// Each answer runs from the end of its generation prompt through its stop token.
  std::vector<Range> answers;
  std::vector<Range> targets;
};

}  // namespace weft
