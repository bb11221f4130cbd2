#pragma once

#include "weft/kernels/cuda/gpu.h"

namespace weft {

enum class Result { replaces, adds };

/// result = scale × a · b, or += that. Each matrix has either its rows or its columns contiguous. a
/// and b have the same dtype, and the result has that dtype or float32.
void multiply_on(Gpu& gpu, const Tensor& a, const Tensor& b, const Tensor& result, Result how,
                 double scale = 1);

}  // namespace weft
