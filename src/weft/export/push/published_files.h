#pragma once

#include <string>
#include <vector>

#include "weft/base/files.h"

namespace weft {

/// The relative paths of the weights that a loader would use, and of the model's small files. A
/// missing shard is an InputError.
std::vector<std::string> published_files(const Path& folder);

/// Whether transformers or PEFT could save a file at this path. If the new model lacks such a file,
/// it is left over from an earlier model.
bool has_published_name(const Path& name);

}  // namespace weft
