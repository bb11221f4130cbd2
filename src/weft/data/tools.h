#pragma once

#include "weft/base/json.h"

// Tool calls and descriptions of tools, in the form in which a server hands them to a chat
// template. A fault is an InputError that names the field.

namespace weft {

/// Each call is {"type": "function", "function": {"name": …, "arguments": {…}}}, with any `id`.
/// `value` may also be one call, or a string of JSON.
Json read_tool_calls(const Json& value, const std::string& name);

/// Each is {"type": "function", "function": {"name": …, …}}. Null if there are none.
Json read_tools(const Json* value, const std::string& name);

/// Gives each tool's result that has no `name` and no `tool_call_id` the name of the call in its
/// place, since some templates write it.
void name_tool_results(Json& messages);

}  // namespace weft
