#pragma once

#include <cuda_runtime_api.h>

#include "weft/kernels/cuda/fused/launch.h"

namespace weft {

/// Enqueues the kernel on the stream.
cudaError_t launch_kernel(const fused::Launch& launch, cudaStream_t stream);

}  // namespace weft
