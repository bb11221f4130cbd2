// The small matmul inside attention. Compiled once per instruction set, like simd.h, which it
// includes.
//
// An operand is made of 32-bit "words". A word holds one float32, or two bfloat16 that are adjacent
// along the depth (the reduced dimension), which the CPU multiplies and adds in one instruction.

#include <optional>

#include "weft/kernels/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {

struct Singles {
  static constexpr int64_t per_word = 1;

  static HWY_INLINE Vector multiply_add(Vector left, Vector right, Vector total) {
    return hn::MulAdd(left, right, total);
  }
};

#if HWY_NATIVE_DOT_BF16
struct Pairs {
  static constexpr int64_t per_word = 2;
  using Halves = hn::Repartition<hwy::bfloat16_t, Floats>;

  static HWY_INLINE Vector multiply_add(Vector left, Vector right, Vector total) {
    Vector unused = splat(0);
    return hn::ReorderWidenMulAccumulate(floats, hn::BitCast(Halves(), left),
                                         hn::BitCast(Halves(), right), total, unused);
  }

  /// Rounds to bfloat16. `first` fills the lower half of the result, and `second` the upper half.
  static HWY_INLINE Vector round(Vector first, Vector second) {
    return hn::BitCast(floats, hn::OrderedDemote2To(Halves(), first, second));
  }

  /// Reorders the result of `round` so that each word has one element of `first` and one of
  /// `second`.
  static HWY_INLINE Vector interleave(Vector rounded) {
    const hn::RebindToUnsigned<Halves> shorts;
    const auto lane = hn::Iota(shorts, 0);
    const auto source =
        hn::ShiftRight<1>(lane) + (lane & hn::Set(shorts, 1)) * hn::Set(shorts, lanes);
    return hn::BitCast(floats, hn::TableLookupLanes(hn::BitCast(shorts, rounded),
                                                    hn::IndicesFromVec(shorts, source)));
  }
};
#endif

/// result = scale × left · right, or without a scale, result += left · right. `left` is read a word
/// at a time, so it may have any strides and sizes. `right` and `result` are accessed in whole
/// vectors.
struct TileMatmul {
  const float* left;  ///< [rows, depth]
  int64_t left_row_stride;
  int64_t left_depth_stride;
  const float* right;  ///< [depth, columns]
  float* result;       ///< [rows, columns]
  int64_t stride;      ///< between the rows of `right`, and of `result`
  int64_t rows;
  int64_t depth;    ///< in words
  int64_t columns;  ///< a multiple of `lanes`
  std::optional<float> scale;
};

/// Computes the block of the result at (top, start), which stays in registers over the whole depth.
template <typename Words, int height, int vectors>
HWY_INLINE void multiply_in_registers(const TileMatmul& p, int64_t top, int64_t start) {
  const float* left = p.left + top * p.left_row_stride;
  const float* right = p.right + start;
  float* result = p.result + top * p.stride + start;
  const int64_t stride = p.stride;
  const bool adds = !p.scale.has_value();

  Vector totals[height * vectors];
#pragma GCC unroll 24
  for (Vector& total : totals) total = splat(0);
  for (int64_t k = 0; k < p.depth; ++k, left += p.left_depth_stride, right += stride) {
#pragma GCC unroll 24
    for (int i = 0; i < height * vectors; ++i) {
      const Vector factor = splat(left[i / vectors * p.left_row_stride]);
      totals[i] = Words::multiply_add(factor, load(right + i % vectors * lanes), totals[i]);
    }
  }
  const Vector scale = splat(p.scale.value_or(1));
#pragma GCC unroll 24
  for (int i = 0; i < height * vectors; ++i) {
    float* at = result + i / vectors * stride + i % vectors * lanes;
    store(at, adds ? totals[i] + load(at) : totals[i] * scale);
  }
}

template <typename Words, int vectors>
HWY_NOINLINE void multiply_strip(const TileMatmul& p, int64_t start) {
  int64_t top = 0;
  for (; top + 6 <= p.rows; top += 6) multiply_in_registers<Words, 6, vectors>(p, top, start);
  for (; top + 2 <= p.rows; top += 2) multiply_in_registers<Words, 2, vectors>(p, top, start);
  if (top < p.rows) multiply_in_registers<Words, 1, vectors>(p, top, start);
}

template <typename Words>
void multiply_tile(const TileMatmul& p) {
  int64_t start = 0;
  if constexpr (lanes == 16) {  // AVX-512 has twice the registers.
    for (; start + 4 * lanes <= p.columns; start += 4 * lanes) multiply_strip<Words, 4>(p, start);
  }
  for (; start + 2 * lanes <= p.columns; start += 2 * lanes) multiply_strip<Words, 2>(p, start);
  if (start < p.columns) multiply_strip<Words, 1>(p, start);
}

}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
