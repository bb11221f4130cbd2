#pragma once

#include "weft/backend/backend.h"

// The implementations of Backend, and what they share.

namespace weft {

std::unique_ptr<Backend> make_cpu_backend(ClusterHardware hardware);
std::unique_ptr<Backend> make_cuda_backend(ClusterHardware hardware);
std::unique_ptr<Backend> make_xla_backend(ClusterHardware hardware);

/// The FLOP/s of the fastest of three square matmuls.
double measure_matmul_rate(const Kernels& kernels, DType compute, int64_t size);

/// Whether attention uses ALiBi or a soft cap, which the cuDNN and Pallas kernels do not support.
bool alters_attention_scores(const Architecture& model);

}  // namespace weft
