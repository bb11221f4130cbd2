#pragma once

#include <string>
#include <vector>

#include "weft/base/files.h"

namespace weft {

/// The paths in `folder` of the weights that a loader would take, and of the model's small files.
/// A shard that is missing is an InputError.
std::vector<std::string> published_files(const Path& folder);

/// Whether transformers or PEFT would save a file under that path, so that it is left of an earlier
/// model if the new one lacks it.
bool has_published_name(const Path& name);

}  // namespace weft
