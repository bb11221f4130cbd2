#pragma once

#include "weft/base/json.h"

namespace weft {

/// Reads a list of messages, in transformers', OpenAI's or ShareGPT's form, into the first: each
/// has a `role` of system, user, assistant or tool, and a string as its `content` unless it calls
/// tools or is a tool's data. Reasoning goes into `reasoning_content`, and a mark against learning
/// the message becomes a `weight` of 0. A fault is an InputError that names the message and the
/// field.
Json read_messages(const Json& value, const std::string& name);

/// The same, or one such message, or the text of one turn of that role.
Json read_turns(const Json& value, const std::string& name, const char* role);

/// Whether `value` is a table's cell with such a list in it, even one that cannot be read.
bool is_cell_of_messages(const Json& value);

}  // namespace weft
