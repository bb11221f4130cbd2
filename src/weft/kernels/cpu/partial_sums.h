#pragma once

#include "weft/kernels/tensor.h"

namespace weft {

/// Adds `scale` times the sum of the threads' `terms` to `total`, in parallel and in a fixed order.
/// All are contiguous, and the terms are float32 with as many elements as the total.
void add_all(const Tensors& terms, const Tensor& total, double scale = 1);

}  // namespace weft
