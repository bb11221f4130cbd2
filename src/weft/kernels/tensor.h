#pragma once

#include <cstdint>
#include <vector>

#include <ATen/core/Tensor.h>

#include "weft/base/range.h"

namespace weft {

using Tensor = at::Tensor;
using Tensors = std::vector<Tensor>;
using DType = at::ScalarType;
using Shape = std::vector<int64_t>;

inline Tensor rows_of(const Tensor& tensor, Range rows) {
  return tensor.narrow(0, rows.begin, rows.size());
}

}  // namespace weft
