#pragma once

#include "weft/model/weight.h"

namespace weft {

/// Rounds each value, in place, to one of its two neighbours in `type` (float16 or bfloat16), with
/// odds that leave its expectation unchanged. Fine-tuning moves most weights by less than half the
/// gap between them, so rounding to the nearest would put them back where they started.
/// The result depends on the seed and the tensor's name, but not on the mesh.
void round_stochastically(const Parameter& parameter, DType type, uint64_t seed);

}  // namespace weft
