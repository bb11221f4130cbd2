#pragma once

#include "weft/kernels/cuda/gpu.h"

namespace weft {

std::string new_nccl_key();

/// Collective. Connects the current device, and returns once all ranks have called it.
std::unique_ptr<GpuTransport> connect_nccl(const std::string& key, int rank, int ranks);

}  // namespace weft
