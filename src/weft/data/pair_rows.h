#pragma once

#include <array>
#include <variant>

#include "weft/chat/chat.h"
#include "weft/data/row_shape.h"

// A preference pair's prompt and answers, as TRL parts them. A fault is an InputError that names
// the field.

namespace weft {

/// Each side starts with the prompt. The chosen one comes first.
struct TextPair {
  std::string prompt;
  std::array<std::string, 2> sides;
};

struct ChatPair {
  size_t prompt_messages = 0;  ///< with which both sides start
  std::array<Chat, 2> sides;
};

/// Without a prompt, that is what both sides start with.
std::variant<TextPair, ChatPair> read_pair(const Json& row, const RowShape& shape);

}  // namespace weft
