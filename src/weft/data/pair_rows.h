#pragma once

#include <array>
#include <variant>

#include "weft/chat/chat.h"
#include "weft/data/row_shape.h"

// Splits a preference pair into its prompt and answers, as TRL does. A bad value is an InputError
// that names the field.

namespace weft {

/// `sides` holds the chosen and then the rejected text. Both start with the prompt.
struct TextPair {
  std::string prompt;
  std::array<std::string, 2> sides;
};

struct ChatPair {
  size_t prompt_messages = 0;  ///< the number of messages in the shared prompt
  std::array<Chat, 2> sides;
};

/// If the row has no prompt, the common prefix of the two sides is the prompt.
std::variant<TextPair, ChatPair> read_pair(const Json& row, const RowShape& shape);

}  // namespace weft
