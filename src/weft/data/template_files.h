#pragma once

#include <map>

#include "weft/base/json.h"

// Edits the tokenizer's files (contents by path), so that a saved model renders chats as they were
// rendered in training.

namespace weft {

/// Replaces every chat template in the files with `source`.
void replace_template(std::map<Path, std::string>& files, const std::string& source);

/// Makes `variables` the defaults in each template, for variables that its caller does not set.
void set_template_defaults(std::map<Path, std::string>& files, const Json& variables);

/// The line with which it does so for one variable.
std::string template_default(const std::string& name, const Json& value);

}  // namespace weft
