#define HWY_TARGET_INCLUDE "weft/kernels/cpu/transpose.cpp"

#include "weft/kernels/cpu/transpose.h"

#include "weft/kernels/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {
namespace {

void transpose_by_squares(const float* from, int64_t from_stride, int64_t rows, int64_t columns,
                          float* to, int64_t to_stride) {
  for (int64_t top = 0; top < rows; top += lanes) {
    for (int64_t left = 0; left < columns; left += lanes) {
      if (top + lanes <= rows && left + lanes <= columns) {
        Vector square[lanes];
#pragma GCC unroll 16
        for (int i = 0; i < lanes; ++i) square[i] = load(from + (top + i) * from_stride + left);
        store_transposed(square, to + left * to_stride + top, to_stride);
        continue;
      }
      for (int64_t row = top; row < std::min(top + lanes, rows); ++row) {
        for (int64_t column = left; column < std::min(left + lanes, columns); ++column) {
          to[column * to_stride + row] = from[row * from_stride + column];
        }
      }
    }
  }
}

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {

HWY_EXPORT(transpose_by_squares);

void transpose(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
               int64_t to_stride) {
  HWY_DYNAMIC_DISPATCH(transpose_by_squares)(from, from_stride, rows, columns, to, to_stride);
}

}  // namespace weft
#endif
