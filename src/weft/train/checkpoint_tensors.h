#pragma once

#include "weft/base/files.h"
#include "weft/checkpoint/snapshot.h"
#include "weft/export/final_model.h"
#include "weft/model/decoder.h"
#include "weft/optim/optimizer.h"
#include "weft/weights/digest.h"

// Saving and loading both stream a checkpoint's tensors through rank 0, a few megabytes at a time.
// No other host needs the files, and no rank holds more than its own shards.

namespace weft {

/// Rank 0's side of streaming a snapshot: writes the weights, then each of the `moments`. Each
/// tensor keeps its dtype, and is named after its weight in `weights`.
FileSums write_checkpoint_tensors(Snapshot& snapshot, const Mesh& mesh, const Path& folder,
                                  const FinalWeights& weights,
                                  const std::vector<std::string>& moments, int64_t max_shard_bytes);

/// Collective. If `optimizer` is null, reads only the weights.
void read_checkpoint_tensors(const Path& folder, const Mesh& mesh, Decoder& decoder,
                             Optimizer* optimizer);

}  // namespace weft
