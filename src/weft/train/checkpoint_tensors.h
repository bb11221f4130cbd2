#pragma once

#include "weft/base/files.h"
#include "weft/checkpoint/snapshot.h"
#include "weft/export/final_model.h"

// Where all ranks see the folder, each writes its own bytes of a checkpoint's tensors. Otherwise
// they stream through rank 0, a few megabytes at a time.

namespace weft {

/// Rank 0's side of saving a snapshot: the weights, then each of the `moments`. Each tensor keeps
/// its dtype, and is named after its weight in `weights`.
FileSums write_checkpoint_tensors(Snapshot& snapshot, const Mesh& mesh, const Path& folder,
                                  const FinalWeights& weights,
                                  const std::vector<std::string>& moments, int64_t max_shard_bytes);

/// The other ranks' side.
void help_write_checkpoint(Snapshot& snapshot, const Mesh& mesh, size_t sets);

}  // namespace weft
