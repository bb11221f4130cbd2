#pragma once

#include "weft/chat/chat.h"
#include "weft/data/row_shape.h"

// Builds a chat from a row's columns. A bad value is an InputError that names the field.

namespace weft {

/// Combines `messages` with the row's `system`, `tools`, `documents` and `chat_template_kwargs`.
Chat chat_of(Json messages, const Json& row, const RowShape& shape);

/// The turns in an Alpaca row's `history`.
Json history_messages(const Json& row, const RowShape& shape);

/// An Alpaca row's instruction and input.
std::string alpaca_request(const Json& row, const RowShape& shape);

/// An Alpaca row's history, instruction, input and output.
Json alpaca_messages(const Json& row, const RowShape& shape);

/// For a row that is trained on as plain text. Throws an InputError if the row has a system prompt
/// or tools that `prompt` lacks. `columns` is the --columns value that would make the row a chat.
void require_no_chat_columns(const Json& row, const RowShape& shape, const std::string& prompt,
                             const std::string& columns);

}  // namespace weft
