#pragma once

#include "weft/kernels/cuda/gpu.h"
#include "weft/kernels/self_check.h"

namespace weft {

/// The GPU's kernels that disagree with their references, for a model with those heads. A check
/// that has found none is remembered in the user's cache, for this build, driver and kind of card.
std::vector<KernelCheck> find_faulty_kernels(Gpu& gpu, DType compute,
                                             const std::vector<HeadSizes>& all_heads,
                                             bool tries_cudnn);

/// Checks every kernel, at more sizes than a job does as it starts.
std::vector<KernelCheck> check_all_kernels(Gpu& gpu, DType compute);

}  // namespace weft
