#pragma once

#include "weft/checkpoint/checkpoint.h"

namespace weft {

/// The step of the newest checkpoint in the folder, intact or not; 0 if there is none.
int64_t newest_step_in(const Path& folder);

/// The newest intact checkpoint. Warns about each newer, damaged one. Throws an InputError if all
/// are damaged.
std::optional<Checkpoint> newest_intact_in(const Path& folder, Verify extent);

/// The checkpoint at `path`, or the newest intact one inside it. Otherwise throws an InputError.
Checkpoint named_checkpoint(const Path& path, Verify extent);

/// For a folder that is used as a model. If it is a checkpoint, throws an InputError unless its
/// weights are those that were saved.
void refuse_damaged_weights(const Path& folder);

/// Verifies the folder's newest checkpoint and only warns, for a run that does not need it yet.
void warn_of_damage(const Path& folder);

}  // namespace weft
