#pragma once

#include "weft/kernels/tensor.h"

namespace weft {

/// A float32 matrix in memory that it does not own.
struct Matrix {
  /// Of a tensor that is contiguous, or the transposed view of one that is.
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

/// result = left · right, or result += that, by one call of oneDNN. No size may be zero, and the
/// result not transposed.
void sgemm(const Matrix& left, const Matrix& right, const Matrix& result, bool accumulate);

}  // namespace weft
