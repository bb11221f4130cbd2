#pragma once

#include "weft/checkpoint/checkpoint.h"

namespace weft {

/// The step of the newest checkpoint in the folder, whole or not; 0 if there is none.
int64_t newest_step_in(const Path& folder);

/// Warns of each newer one that is damaged. If all are, that is an InputError.
std::optional<Checkpoint> newest_whole_in(const Path& folder);

/// The checkpoint at that path, or the newest whole one in it; anything else is an InputError.
Checkpoint named_checkpoint(const Path& path);

/// Checks the folder's newest checkpoint, for a run that has no need of it yet.
void warn_of_damage(const Path& folder);

}  // namespace weft
