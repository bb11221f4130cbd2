#pragma once

#include "weft/base/files.h"
#include "weft/checkpoint/snapshot.h"
#include "weft/export/final_model.h"
#include "weft/model/decoder.h"
#include "weft/optim/optimizer.h"
#include "weft/weights/digest.h"

// A checkpoint's tensors pass through the first rank both ways, a few megabytes at a time. So no
// other host needs its files, and no rank holds more than its own pieces.

namespace weft {

/// The first rank's side of streaming a snapshot: the weights, and then each of the `moments`. Each
/// tensor keeps its type, and takes the name that its weight has in `weights`.
FileSums write_checkpoint_tensors(Snapshot& snapshot, const Mesh& mesh, const Path& folder,
                                  const FinalWeights& weights,
                                  const std::vector<std::string>& moments, int64_t max_shard_bytes);

/// All ranks take part. Without an optimizer it reads the weights alone.
void read_checkpoint_tensors(const Path& folder, const Mesh& mesh, Decoder& decoder,
                             Optimizer* optimizer);

}  // namespace weft
