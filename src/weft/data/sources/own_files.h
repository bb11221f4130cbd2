#pragma once

#include <string>
#include <vector>

#include "weft/base/files.h"

namespace weft::sources {

/// Removes from `names` the entries of `folder` that belong to a run, a checkpoint, a model or a
/// cache, and so are never data. Other files in the same folder are kept.
void remove_own_files(const Path& folder, std::vector<std::string>& names);

}  // namespace weft::sources
