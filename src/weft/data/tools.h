#pragma once

#include "weft/base/json.h"

// Normalizes tool calls and tool descriptions to the form that an inference server passes to a chat
// template. A bad value is an InputError that names the field.

namespace weft {

/// Each call is {"type": "function", "function": {"name": …, "arguments": {…}}}, with any `id`.
/// `value` may also be one call, or a string of JSON.
Json read_tool_calls(const Json& value, const std::string& name);

/// Each tool is {"type": "function", "function": {"name": …, …}}. Null if there are no tools.
Json read_tools(const Json* value, const std::string& name);

/// Gives each tool result that has neither `name` nor `tool_call_id` the name of the call at the
/// same position, since some templates print it.
void name_tool_results(Json& messages);

}  // namespace weft
