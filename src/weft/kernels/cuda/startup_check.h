#pragma once

#include "weft/kernels/cuda/gpu.h"
#include "weft/kernels/self_check.h"

namespace weft {

/// The GPU's kernels that disagree with their references, for a model with those heads. A passed
/// check is recorded in the user's cache, per build, driver and GPU model.
std::vector<KernelCheck> find_faulty_kernels(Gpu& gpu, DType compute,
                                             const std::vector<HeadSizes>& all_heads,
                                             bool tries_cudnn);

/// Checks every kernel, at more sizes than the check at the start of a job.
std::vector<KernelCheck> check_all_kernels(Gpu& gpu, DType compute);

}  // namespace weft
