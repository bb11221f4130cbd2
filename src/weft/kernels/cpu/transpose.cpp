#define HWY_TARGET_INCLUDE "weft/kernels/cpu/transpose.cpp"

#include "weft/kernels/cpu/transpose.h"

#include "weft/kernels/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {
namespace {

/// A perfect shuffle rotates the bits of an element's index by one place, so log₂(lanes) shuffles
/// swap its row and column.
HWY_INLINE void transpose_square(const float* from, int64_t from_stride, float* to,
                                 int64_t to_stride) {
  Vector rows[lanes];
#pragma GCC unroll 16
  for (int i = 0; i < lanes; ++i) rows[i] = load(from + i * from_stride);
#pragma GCC unroll 4
  for (int transposed = 1; transposed < lanes; transposed *= 2) {
    Vector shuffled[lanes];
#pragma GCC unroll 8
    for (int i = 0; i < lanes / 2; ++i) {
      shuffled[2 * i] = hn::InterleaveWholeLower(floats, rows[i], rows[i + lanes / 2]);
      shuffled[2 * i + 1] = hn::InterleaveWholeUpper(floats, rows[i], rows[i + lanes / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < lanes; ++i) rows[i] = shuffled[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < lanes; ++i) store(to + i * to_stride, rows[i]);
}

void transpose_by_squares(const float* from, int64_t from_stride, int64_t rows, int64_t columns,
                          float* to, int64_t to_stride) {
  for (int64_t top = 0; top < rows; top += lanes) {
    for (int64_t left = 0; left < columns; left += lanes) {
      if (top + lanes <= rows && left + lanes <= columns) {
        transpose_square(from + top * from_stride + left, from_stride, to + left * to_stride + top,
                         to_stride);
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
