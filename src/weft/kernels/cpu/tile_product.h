// The small matrix product inside attention. Compiled once per instruction set, like simd.h, which
// it brings with it.

#include "weft/kernels/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {

/// result = left · right, or result += left · right. The left factor is read a number at a time, so
/// it may have any strides and sizes. The other two are read in whole vectors.
struct TileProduct {
  const float* left;  ///< [rows, depth]
  int64_t left_row_stride;
  int64_t left_depth_stride;
  const float* right;  ///< [depth, columns]
  float* result;       ///< [rows, columns]
  int64_t stride;      ///< between the rows of `right`, and of `result`
  int64_t rows;
  int64_t depth;
  int64_t columns;  ///< a multiple of `lanes`
  bool accumulate;
};

/// The part of the result at (top, start) that stays in registers all through the depth.
template <int height, int vectors>
HWY_INLINE void multiply_in_registers(const TileProduct& p, int64_t top, int64_t start) {
  const float* left = p.left + top * p.left_row_stride;
  const float* right = p.right + start;
  float* result = p.result + top * p.stride + start;
  const int64_t stride = p.stride;

  Vector totals[height * vectors];
#pragma GCC unroll 24
  for (int i = 0; i < height * vectors; ++i) {
    totals[i] = p.accumulate ? load(result + i / vectors * stride + i % vectors * lanes) : splat(0);
  }
  for (int64_t k = 0; k < p.depth; ++k, left += p.left_depth_stride, right += stride) {
#pragma GCC unroll 24
    for (int i = 0; i < height * vectors; ++i) {
      const Vector factor = splat(left[i / vectors * p.left_row_stride]);
      totals[i] = hn::MulAdd(factor, load(right + i % vectors * lanes), totals[i]);
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < height * vectors; ++i) {
    store(result + i / vectors * stride + i % vectors * lanes, totals[i]);
  }
}

template <int vectors>
HWY_NOINLINE void multiply_strip(const TileProduct& p, int64_t start) {
  int64_t top = 0;
  for (; top + 6 <= p.rows; top += 6) multiply_in_registers<6, vectors>(p, top, start);
  for (; top + 2 <= p.rows; top += 2) multiply_in_registers<2, vectors>(p, top, start);
  if (top < p.rows) multiply_in_registers<1, vectors>(p, top, start);
}

inline void multiply_tile(const TileProduct& p) {
  int64_t start = 0;
  if constexpr (lanes == 16) {  // AVX-512 has twice the registers.
    for (; start + 4 * lanes <= p.columns; start += 4 * lanes) multiply_strip<4>(p, start);
  }
  for (; start + 2 * lanes <= p.columns; start += 2 * lanes) multiply_strip<2>(p, start);
  if (start < p.columns) multiply_strip<1>(p, start);
}

}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
