// Dot products of the rows of two matrices, read where they are. A result is summed in the same
// order in a tile of any size. Compiled once per instruction set, like matmul_packing.h, which it
// includes. matmul_unit.h defines a "word".

#include "weft/kernels/cpu/matmul_packing.h"
#include "weft/kernels/cpu/operands.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {

inline constexpr int dot_rows = 4;
// AVX-512 has twice the registers.
inline constexpr int dot_inputs = lanes == 16 ? 6 : 2;

/// Rows of words, each a whole number of vectors.
struct WordRows {
  const float* data;
  int64_t count;
  int64_t stride;
  int64_t depth;
};

/// Gives a matrix as `WordRows`. It copies only one that has another dtype or an uneven width.
template <typename Words>
class WordRowReader {
 public:
  WordRows operator()(const Matrix& x) {
    constexpr int64_t per_word = Words::per_word;
    const int64_t depth = round_up(divide_up(x.columns, per_word), lanes);
    if (x.is_bfloat16 == (per_word == 2) && depth * per_word == x.columns &&
        x.stride % per_word == 0) {
      return {static_cast<const float*>(x.data), x.rows, x.stride / per_word, depth};
    }
    if (x.rows * depth > size_) {
      size_ = x.rows * depth;
      memory_ = uninitialized({size_});
      copy_ = memory_.data_ptr<float>();
    }
    pack<Words, true>(x, {copy_, x.rows, depth, depth});
    return {copy_, x.rows, depth, depth};
  }

 private:
  Tensor memory_;
  float* copy_ = nullptr;
  int64_t size_ = 0;
};

/// Memory that is needed soon. The dot products prefetch it at an even pace.
struct Upcoming {
  const void* start = nullptr;
  int64_t bytes = 0;
  /// It is close enough to wait in the L1 cache, and is read only once. It then bypasses the larger
  /// caches, which keep the code and the data between the matmuls.
  bool is_streamed = false;
};

template <typename Tag>
HWY_INLINE auto sum_blocks(Tag /*tag*/, hn::Vec<Tag> x) {
  if constexpr (hn::MaxLanes(Tag()) == dot_rows) {
    return x;
  } else {
    const hn::Half<Tag> half;
    return sum_blocks(half, hn::LowerHalf(half, x) + hn::UpperHalf(half, x));
  }
}

/// Stores the sum of each vector's lanes.
HWY_INLINE void store_sums(const Vector* four, float* to) {
  const auto paired = [](Vector a, Vector b) HWY_ATTR {
    return hn::InterleaveLower(floats, a, b) + hn::InterleaveUpper(floats, a, b);
  };
  const Vector all = paired(paired(four[0], four[2]), paired(four[1], four[3]));
  hn::StoreU(sum_blocks(floats, all), hn::FixedTag<float, dot_rows>(), to);
}

template <typename Words, bool is_streamed, int count>
HWY_NOINLINE void dot_tiles(const WordRows& rows, const float* inputs, int64_t input_stride,
                            float* sums, int64_t sums_stride, const char* ahead, int64_t pace) {
  const int64_t depth = rows.depth;
  for (int64_t top = 0; top < rows.count; top += dot_rows) {
    const float* starts[dot_rows];
#pragma GCC unroll 4
    for (int r = 0; r < dot_rows; ++r)
      starts[r] = rows.data + std::min(top + r, rows.count - 1) * rows.stride;
    Vector totals[count * dot_rows];
#pragma GCC unroll 24
    for (Vector& total : totals) total = splat(0);
    for (int64_t i = 0; i < depth; i += lanes) {
      Vector own[dot_rows];
#pragma GCC unroll 4
      for (int r = 0; r < dot_rows; ++r) {
        __builtin_prefetch(ahead, 0, is_streamed ? 0 : 2);
        ahead += pace;
        own[r] = load(starts[r] + i);
#if HWY_ARCH_X86
        asm("" : "+v"(own[r].raw));  // Otherwise GCC loads it again for each input.
#endif
      }
#pragma GCC unroll 6
      for (int c = 0; c < count; ++c) {
        Vector input = load(inputs + c * input_stride + i);
#if HWY_ARCH_X86
        asm("" : "+v"(input.raw));
#endif
#pragma GCC unroll 4
        for (int r = 0; r < dot_rows; ++r)
          totals[c * dot_rows + r] = Words::multiply_add(input, own[r], totals[c * dot_rows + r]);
      }
    }
#pragma GCC unroll 6
    for (int c = 0; c < count; ++c) store_sums(totals + c * dot_rows, sums + c * sums_stride + top);
  }
}

template <typename Words, bool is_streamed, int most = dot_inputs, typename... Arguments>
HWY_INLINE void dot_tiles_for(int64_t count, const Arguments&... arguments) {
  if constexpr (most > 1) {
    if (count < most) return dot_tiles_for<Words, is_streamed, most - 1>(count, arguments...);
  }
  dot_tiles<Words, is_streamed, most>(arguments...);
}

/// sums[i × sums_stride + r] = inputs[i] · rows[r]. It also overwrites the sums that would round
/// the rows up to a multiple of `dot_rows`.
template <typename Words>
HWY_INLINE void dot_all(const WordRows& rows, const WordRows& inputs, float* sums,
                        int64_t sums_stride, Upcoming upcoming) {
  const int64_t tiles = divide_up(inputs.count, dot_inputs);
  const int64_t loads = round_up(rows.count, dot_rows) * rows.depth / lanes;
  const int64_t pace = divide_up(upcoming.bytes, std::max<int64_t>(1, tiles * loads));
  const auto* ahead = static_cast<const char*>(upcoming.bytes > 0 ? upcoming.start : rows.data);
  if (upcoming.is_streamed && tiles == 1) {
    dot_tiles_for<Words, true>(inputs.count, rows, inputs.data, inputs.stride, sums, sums_stride,
                               ahead, pace);
    return;
  }
  for (int64_t tile = 0; tile < tiles; ++tile) {
    const Range some = even_part(inputs.count, tiles, tile);
    dot_tiles_for<Words, false>(some.size(), rows, inputs.data + some.begin * inputs.stride,
                                inputs.stride, sums + some.begin * sums_stride, sums_stride,
                                ahead + tile * loads * pace, pace);
  }
}

}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
