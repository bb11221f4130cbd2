#pragma once

#include <string>
#include <vector>

#include "weft/base/json.h"
#include "weft/base/range.h"

namespace weft {

/// A chat in transformers' form. An answer's reasoning is its `reasoning_content`, or a <think>
/// block at the start of its content. A message with a `weight` of 0 is no target.
struct Chat {
  Json messages;   ///< a list of objects with "role", and as a rule "content"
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

/// Which parts of a chat are to be learnt.
struct ChatTargets {
  size_t first_message = 0;  ///< those before it are the prompt
  bool every_turn = false;   ///< and not only the assistant's
};

/// What a chat template has written. All ranges are in bytes, and in order.
struct ChatText {
  std::string text;
  /// Where a message quotes a token that frames turns. That is tokenized as ordinary text.
  std::vector<Range> quoted_tokens;
  /// Each from the end of its generation prompt, up to and with its stop token.
  std::vector<Range> answers;
  std::vector<Range> targets;
};

}  // namespace weft
