#pragma once

#include "weft/base/files.h"
#include "weft/model/decoder.h"
#include "weft/optim/optimizer.h"

namespace weft {

// Both are collective, and take rank 0's `folder`. If `optimizer` is null, they load only the
// weights.

/// For a folder that has been verified. Rank 0 reads it, and sends each rank its shards.
void load_checkpoint(const Path& folder, const Mesh& mesh, Decoder& decoder, Optimizer* optimizer);

/// For a checkpoint with CRC-32s. Each rank reads its own bytes, if all see the folder. Returns
/// false if a CRC does not match.
[[nodiscard]] bool load_and_check_checkpoint(const Path& folder, const Mesh& mesh, Decoder& decoder,
                                             Optimizer* optimizer);

}  // namespace weft
