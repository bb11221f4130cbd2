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
  // XLA would trace a write to the view as a copy into the whole, and lose its sharding.
  if (tensor.is_xla() && rows.size() == tensor.size(0)) return tensor;
  return tensor.narrow(0, rows.begin, rows.size());
}

/// Undefined `indices` select all rows.
inline Tensor rows_at(const Tensor& tensor, const Tensor& indices) {
  return indices.defined() ? tensor.index_select(0, indices) : tensor;
}

}  // namespace weft
