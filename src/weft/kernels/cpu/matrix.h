#pragma once

#include "weft/kernels/tensor.h"

namespace weft {

/// A non-owning view of a float32 matrix.
struct Matrix {
  /// `x` must be contiguous, or the transposed view of a contiguous tensor.
  static Matrix of(const Tensor& x) {
    const bool transposed = !x.is_contiguous();
    return {x.data_ptr<float>(), x.size(0), x.size(1), x.size(transposed ? 0 : 1), transposed};
  }

  Matrix block(Range down, Range across) const {
    const int64_t offset =
        transposed ? across.begin * stride + down.begin : down.begin * stride + across.begin;
    return {data + offset, down.size(), across.size(), stride, transposed};
  }

  Matrix t() const { return {data, columns, rows, stride, !transposed}; }

  float* data;
  int64_t rows;
  int64_t columns;
  int64_t stride;
  bool transposed = false;
};

/// result = left · right, or result += left · right, in one oneDNN call. No size may be zero, and
/// the result must not be transposed.
void sgemm(const Matrix& left, const Matrix& right, const Matrix& result, bool accumulate);

}  // namespace weft
