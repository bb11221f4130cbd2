#pragma once

#include <cuda_runtime_api.h>

#include "weft/kernels/cuda/fused/launch.h"

namespace weft {

/// Puts the launch into the stream.
cudaError_t launch_kernel(const fused::Launch& launch, cudaStream_t stream);

}  // namespace weft
