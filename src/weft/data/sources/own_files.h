#pragma once

#include <string>
#include <vector>

#include "weft/base/files.h"

namespace weft::sources {

/// Of the names in a folder, removes those that belong to a run, a checkpoint, a model or a cache,
/// and so are never data. Other files may lie beside a run's or a model's.
void remove_own_files(const Path& folder, std::vector<std::string>& names);

}  // namespace weft::sources
