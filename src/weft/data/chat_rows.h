#pragma once

#include "weft/chat/chat.h"
#include "weft/data/row_shape.h"

// From a row's columns to a chat. A fault is an InputError that names the field.

namespace weft {

/// Those messages, with the row's `system`, `tools`, `documents` and `chat_template_kwargs`.
Chat chat_of(Json messages, const Json& row, const RowShape& shape);

/// The turns in an Alpaca row's `history`.
Json history_messages(const Json& row, const RowShape& shape);

/// An Alpaca row's history, instruction, input and output.
Json alpaca_messages(const Json& row, const RowShape& shape);

/// For a row that is learnt as plain text: an InputError if it has a system prompt or tools that
/// its prompt lacks. `columns` is the setting that would make it a chat.
void require_no_chat_columns(const Json& row, const RowShape& shape, const std::string& prompt,
                             const std::string& columns);

}  // namespace weft
