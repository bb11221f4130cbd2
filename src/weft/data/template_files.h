#pragma once

#include <map>

#include "weft/base/json.h"

// Edits of the tokenizer's files, by their paths, so that whoever loads an output renders chats as
// they were rendered in training.

namespace weft {

/// Leaves no other template in the files.
void replace_template(std::map<Path, std::string>& files, const std::string& source);

/// Makes each template take those values for the variables that its caller leaves out.
void set_template_defaults(std::map<Path, std::string>& files, const Json& variables);

}  // namespace weft
