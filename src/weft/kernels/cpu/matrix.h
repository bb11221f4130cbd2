#pragma once

#include "weft/kernels/tensor.h"

namespace weft {

/// A non-owning view of a float32 or bfloat16 matrix. In memory it is `lines()` contiguous lines,
/// `stride` elements apart: its rows, or its columns if it is transposed.
struct Matrix {
  /// One dimension of `x` must be contiguous.
  static Matrix of(const Tensor& x) {
    const bool transposed = x.size(1) > 1 && x.stride(1) != 1;
    return {x.data_ptr(), x.size(0),
            x.size(1),    x.stride(transposed ? 1 : 0),
            transposed,   x.scalar_type() == at::kBFloat16};
  }

  int64_t element_bytes() const { return is_bfloat16 ? 2 : 4; }
  int64_t lines() const { return transposed ? columns : rows; }
  int64_t line_length() const { return transposed ? rows : columns; }

  Matrix block(Range down, Range across) const {
    const int64_t offset =
        transposed ? across.begin * stride + down.begin : down.begin * stride + across.begin;
    return {static_cast<char*>(data) + offset * element_bytes(),
            down.size(),
            across.size(),
            stride,
            transposed,
            is_bfloat16};
  }
  Matrix some_rows(Range down) const { return block(down, {0, columns}); }

  Matrix t() const { return {data, columns, rows, stride, !transposed, is_bfloat16}; }

  void* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;
  bool transposed = false;
  bool is_bfloat16 = false;
};

}  // namespace weft
