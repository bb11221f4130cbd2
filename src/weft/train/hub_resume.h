#pragma once

#include "weft/checkpoint/output_folder.h"
#include "weft/settings/settings.h"

namespace weft {

class Repository;

/// Whether `resume` names a repository on the Hub, and no path.
bool resumes_from_hub(const Settings& settings);

/// If it does, brings its checkpoint into `output` unless a later one of the same run is there, and
/// sets `resume` to auto. The run's own repository may not exist yet, so that one command serves
/// for the first launch and for all later ones.
void resume_from_hub(Settings& settings, OutputFolder& output, Repository* own);

}  // namespace weft
