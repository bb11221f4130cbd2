#pragma once

#include "weft/checkpoint/output_folder.h"
#include "weft/settings/settings.h"

namespace weft {

class Repository;

/// Whether `resume` names a Hub repository rather than a path.
bool resumes_from_hub(const Settings& settings);

/// If `resume` names a Hub repository, downloads its checkpoint into `output`, unless a later one
/// of the same run is there, and sets `resume` to auto. The run's own repository need not exist
/// yet, so the same command works for the first launch and all later ones.
void resume_from_hub(Settings& settings, OutputFolder& output, Repository* own);

}  // namespace weft
