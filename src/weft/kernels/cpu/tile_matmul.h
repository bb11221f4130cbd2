// The innermost matmul in vector registers. Compiled once per instruction set, like simd.h, which
// it includes. matmul_unit.h defines a "word".

#include "weft/kernels/cpu/matmul_unit.h"
#include "weft/kernels/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {

struct Singles {
  static constexpr int64_t per_word = 1;

  static HWY_INLINE Vector multiply_add(Vector left, Vector right, Vector total) {
    return hn::MulAdd(left, right, total);
  }
};

/// Without bfloat16 instructions this is slow, and only the tests use it.
struct Pairs {
  static constexpr int64_t per_word = 2;
  using Halves = hn::Repartition<hwy::bfloat16_t, Floats>;

  static HWY_INLINE Vector multiply_add(Vector left, Vector right, Vector total) {
    const auto first = hn::BitCast(Halves(), left);
    const auto second = hn::BitCast(Halves(), right);
#if HWY_NATIVE_DOT_BF16
    Vector unused = splat(0);
    return hn::ReorderWidenMulAccumulate(floats, first, second, total, unused);
#else
    return total + hn::WidenMulPairwiseAdd(floats, first, second);
#endif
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

struct NoPrefetch {
  void step() const {}
};

/// Computes the block of the result at (top, start), which stays in registers over the whole depth.
/// Without `accumulate`, the result is multiplied by `scale`.
template <typename Words, int height, int vectors, typename Prefetch>
HWY_INLINE void multiply_in_registers(const TileMatmul& p, int64_t top, int64_t start, float scale,
                                      Prefetch& prefetch) {
  const int64_t left_stride = p.left_stride;
  const int64_t right_stride = p.right_stride;
  const float* left = p.left + top * left_stride;
  const float* const end = left + p.depth;
  const float* right = p.right + start;

  Vector totals[height * vectors];
#pragma GCC unroll 24
  for (Vector& total : totals) total = splat(0);
  for (; left != end; ++left, right += right_stride) {
    prefetch.step();
    Vector rights[vectors];
#pragma GCC unroll 4
    for (int i = 0; i < vectors; ++i) {
      rights[i] = load(right + i * lanes);
#if HWY_ARCH_X86
      asm("" : "+v"(rights[i].raw));  // Otherwise GCC loads it again for each row.
#endif
    }
#pragma GCC unroll 24
    for (int i = 0; i < height * vectors; ++i) {
      const Vector factor = splat(left[i / vectors * left_stride]);
      totals[i] = Words::multiply_add(factor, rights[i % vectors], totals[i]);
    }
  }
  const int64_t stride = p.result_stride;
  const bool adds = p.accumulate;
  float* result = p.result + top * stride + start;
#pragma GCC unroll 24
  for (int i = 0; i < height * vectors; ++i) {
    float* at = result + i / vectors * stride + i % vectors * lanes;
    store(at, adds ? totals[i] + load(at) : totals[i] * splat(scale));
  }
}

/// Computes all rows of `vectors` vectors of columns, `height` rows at a time.
template <typename Words, int height, int vectors, typename Prefetch>
HWY_NOINLINE void multiply_strip(const TileMatmul& p, int64_t start, float scale,
                                 Prefetch& prefetch) {
  Prefetch local = prefetch;  // A copy can stay in registers.
  int64_t top = 0;
  for (; top + height <= p.rows; top += height)
    multiply_in_registers<Words, height, vectors>(p, top, start, scale, local);
  for (; top + 4 <= p.rows; top += 4)
    multiply_in_registers<Words, 4, vectors>(p, top, start, scale, local);
  for (; top < p.rows; ++top) multiply_in_registers<Words, 1, vectors>(p, top, start, scale, local);
  prefetch = local;
}

template <typename Words>
void multiply_tile(const TileMatmul& p, float scale = 1) {
  NoPrefetch none;
  int64_t start = 0;
  if constexpr (lanes == 16) {  // AVX-512 has twice the registers.
    for (; start + 4 * lanes <= p.columns; start += 4 * lanes)
      multiply_strip<Words, 6, 4>(p, start, scale, none);
  }
  for (; start + 2 * lanes <= p.columns; start += 2 * lanes)
    multiply_strip<Words, 6, 2>(p, start, scale, none);
  if (start < p.columns) multiply_strip<Words, 8, 1>(p, start, scale, none);
}

}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
