#pragma once

#include "weft/base/json.h"

namespace weft {

/// Converts a list of messages from transformers', OpenAI's or ShareGPT's format to transformers'.
/// Each message gets a `role` of system, user, assistant or tool. Its `content` is a string, unless
/// it calls tools or is a tool's structured result. Reasoning goes into `reasoning_content`, and a
/// message that is excluded from the loss gets a `weight` of 0. A bad value is an InputError that
/// names the message and the field.
Json read_messages(const Json& value, const std::string& name);

/// Like `read_messages`, but also accepts a single message, or a string as one turn of `role`.
Json read_turns(const Json& value, const std::string& name, const char* role);

/// Whether `value` is a string that holds a list of messages, even one that cannot be parsed.
bool is_cell_of_messages(const Json& value);

}  // namespace weft
