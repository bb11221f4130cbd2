#pragma once

#include <cstdint>
#include <vector>

#include <ATen/core/Tensor.h>

namespace weft {

using Tensor = at::Tensor;
using Tensors = std::vector<Tensor>;
using DType = at::ScalarType;
using Shape = std::vector<int64_t>;

}  // namespace weft
