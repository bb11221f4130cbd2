// A bfloat16 matmul for AMD CPUs, which multiply pairs of bfloat16 in ordinary vector registers.
// There it beats oneDNN, most of all with a transposed operand, and compiles nothing per shape.
// tile_matmul.h defines a "word". A few strips of the right operand are packed to stay in the L2
// cache, and each tile of the result stays in registers over the whole depth.

#define HWY_TARGET_INCLUDE "weft/kernels/cpu/matmul_pairs.cpp"

#include <cstring>

#include "weft/kernels/cpu/matmul.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/threads.h"
#include "weft/kernels/cpu/tile_matmul.h"
#include "weft/kernels/cpu/transpose.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {
namespace {

#if HWY_NATIVE_DOT_BF16 && HWY_MAX_BYTES == 64

constexpr int64_t tile_height = 8;
constexpr int64_t strip_width = 3 * lanes;
/// How many words of each operand a thread packs at once, tuned by measurement.
constexpr int64_t most_right_words = 64 << 10;
constexpr int64_t most_left_words = 512 << 10;
/// Beyond this depth, one strip would not fit in the cache.
constexpr int64_t most_depth = 4096;
/// Rows of a transposed operand that are packed together, so that whole cache lines are used.
constexpr int64_t rows_per_sweep = 256;
/// Prefetch distance. The hardware prefetcher does not predict reads that jump between rows.
constexpr int64_t lines_ahead = 16;

/// An operand in its memory layout: `lines` contiguous rows of `length` elements.
struct StoredOperand {
  explicit StoredOperand(const Tensor& x)
      : data(static_cast<const uint16_t*>(x.const_data_ptr())),
        transposed(!x.is_contiguous()),
        lines(x.size(transposed ? 1 : 0)),
        length(x.size(transposed ? 0 : 1)) {}

  /// Whether adjacent elements of a line can be read as 32-bit words in place.
  bool has_words() const {
    return length % 2 == 0 && reinterpret_cast<uintptr_t>(data) % sizeof(float) == 0;
  }
  const float* words(int64_t line) const {
    return reinterpret_cast<const float*>(data + line * length);
  }

  /// Interleaves lines 2 × pair and 2 × pair + 1 into a vector of words, zero-padded at the edges.
  HWY_INLINE Vector pair_up(int64_t pair, int64_t start) const {
    const hn::RebindToUnsigned<Floats> wide;
    const hn::Rebind<uint16_t, Floats> narrow;
    const uint16_t* first = data + 2 * pair * length + start;
    if (2 * pair + lines_ahead + 1 < lines) {
      __builtin_prefetch(first + lines_ahead * length);
      __builtin_prefetch(first + (lines_ahead + 1) * length);
    }
    const int64_t count = std::min(lanes, length - start);
    const auto low = hn::LoadN(narrow, first, count);
    const auto high =
        2 * pair + 1 < lines ? hn::LoadN(narrow, first + length, count) : hn::Zero(narrow);
    return hn::BitCast(floats,
                       hn::PromoteTo(wide, low) | hn::ShiftLeft<16>(hn::PromoteTo(wide, high)));
  }

  const uint16_t* data;
  bool transposed;
  int64_t lines;
  int64_t length;
};

/// The left operand's words for a tile whose first row is `top`.
struct TileRows {
  const float* words;
  int64_t row_stride;
  int64_t depth_stride;
  int64_t top;
};

/// One thread's rectangle of the result.
class PairMatmul {
 public:
  explicit PairMatmul(const Matmul& matmul)
      : left_(matmul.left),
        right_(matmul.right),
        result_(matmul.result),
        bias_(matmul.bias),
        accumulate_(matmul.accumulate),
        columns_(matmul.result.size(1)),
        depth_(divide_up(matmul.left.size(1), 2)),
        // An odd number of cache lines spreads packed rows over all sets of the cache.
        padded_depth_((divide_up(depth_, lanes) | 1) * lanes),
        packs_left_(left_.transposed || !left_.has_words()) {}

  void multiply(Range down, Range across) {
    const int64_t most_rows = packs_left_ ? most_left_words / padded_depth_ : down.size();
    const int64_t most_strips = std::max<int64_t>(1, most_right_words / (depth_ * strip_width));
    const int64_t downs = divide_up(down.size(), most_rows);
    const int64_t acrosses = divide_up(across.size(), most_strips * strip_width);
    const auto part = [](Range whole, int64_t parts, int64_t index, int64_t unit) {
      const Range range = aligned_part(whole.size(), parts, index, unit);
      return Range{whole.begin + range.begin, whole.begin + range.end};
    };
    const int64_t height = round_up(part(down, downs, 0, lanes).size(), lanes);
    const Tensor left = uninitialized({packs_left_ ? height * padded_depth_ : 0});
    const Tensor right = uninitialized({most_strips * strip_width * depth_});
    packed_left_ = left.data_ptr<float>();
    packed_right_ = right.data_ptr<float>();

    for (int64_t i = 0; i < downs; ++i) {
      const Range rows = part(down, downs, i, lanes);
      if (packs_left_) left_.transposed ? transpose_left(rows) : copy_left(rows);
      for (int64_t j = 0; j < acrosses; ++j) {
        const Range columns = part(across, acrosses, j, strip_width);
        pack_right(columns);
        multiply_block(rows, columns);
      }
    }
  }

 private:
  /// Packs into [tiles, padded depth, tile height].
  void transpose_left(Range rows) const {
    const hn::Half<Floats> half;
    for (int64_t sweep = rows.begin; sweep < rows.end; sweep += rows_per_sweep) {
      const int64_t end = std::min(sweep + rows_per_sweep, rows.end);
      for (int64_t k = 0; k < depth_; ++k) {
        for (int64_t row = sweep; row < end; row += lanes) {
          const Vector words = left_.pair_up(k, row);
          float* to = packed_left_ + (row - rows.begin) * padded_depth_ + k * tile_height;
          hn::StoreU(hn::LowerHalf(half, words), half, to);
          hn::StoreU(hn::UpperHalf(half, words), half, to + tile_height * padded_depth_);
        }
      }
    }
  }

  /// Packs into [rows rounded up to whole tiles, padded depth].
  void copy_left(Range rows) const {
    std::fill_n(packed_left_, round_up(rows.size(), tile_height) * padded_depth_, 0);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      std::memcpy(packed_left_ + (row - rows.begin) * padded_depth_,
                  left_.data + row * left_.length, left_.length * sizeof(uint16_t));
    }
  }

  /// Packs into [strips, depth, strip width].
  void pack_right(Range columns) const {
    if (right_.transposed) {
      for (int64_t start = columns.begin; start < columns.end; start += strip_width) {
        const int64_t width = std::min(strip_width, columns.end - start);
        float* strip = packed_right_ + (start - columns.begin) * depth_;
        if (width % lanes != 0) std::fill_n(strip, depth_ * strip_width, 0);
        transpose(right_.words(start), depth_, width, depth_, strip, strip_width);
      }
      return;
    }
    for (int64_t k = 0; k < depth_; ++k) {
      for (int64_t start = columns.begin; start < columns.end; start += strip_width) {
        float* to = packed_right_ + (start - columns.begin) * depth_ + k * strip_width;
        for (int64_t i = 0; i < std::min(strip_width, columns.end - start); i += lanes)
          store(to + i, right_.pair_up(k, start + i));
      }
    }
  }

  TileRows tile_rows(Range rows, int64_t top) const {
    if (!packs_left_) {
      // Shift the last tile up, so that it reads nothing past the end.
      top = std::min(top, left_.lines - tile_height);
      return {left_.words(top), depth_, 1, top};
    }
    const float* words = packed_left_ + (top - rows.begin) * padded_depth_;
    return left_.transposed ? TileRows{words, 1, tile_height, top}
                            : TileRows{words, padded_depth_, 1, top};
  }

  void multiply_block(Range rows, Range columns) const {
    for (int64_t top = rows.begin; top < rows.end; top += tile_height) {
      const TileRows left = tile_rows(rows, top);
      const Range down{top, std::min(top + tile_height, rows.end)};
      for (int64_t start = columns.begin; start < columns.end; start += strip_width) {
        const Range across{start, std::min(start + strip_width, columns.end)};
        const float* strip = packed_right_ + (start - columns.begin) * depth_;
        if (across.size() > 2 * lanes) {
          multiply_tile<3>(left, strip, down, across);
        } else if (across.size() > lanes) {
          multiply_tile<2>(left, strip, down, across);
        } else {
          multiply_tile<1>(left, strip, down, across);
        }
      }
    }
  }

  template <int vectors>
  HWY_NOINLINE void multiply_tile(const TileRows& left, const float* strip, Range down,
                                  Range across) const {
    const auto result_row = [&](int64_t row) {
      return result_.part(row * columns_ + across.begin, across.size());
    };
    for (int64_t row = down.begin; row < down.end; ++row) result_row(row).prefetch();

    Vector totals[tile_height * vectors];
#pragma GCC unroll 24
    for (Vector& total : totals) total = splat(0);
    const float* words = left.words;
    for (int64_t k = 0; k < depth_; ++k, words += left.depth_stride, strip += strip_width) {
#pragma GCC unroll 24
      for (int i = 0; i < tile_height * vectors; ++i) {
        totals[i] = Pairs::multiply_add(splat(words[i / vectors * left.row_stride]),
                                        load(strip + i % vectors * lanes), totals[i]);
      }
    }
    // Indexing the totals by a variable would keep them out of the registers.
    float sums[tile_height][vectors * lanes];
#pragma GCC unroll 24
    for (int i = 0; i < tile_height * vectors; ++i)
      store(sums[i / vectors] + i % vectors * lanes, totals[i]);

    for (int64_t row = down.begin; row < down.end; ++row) {
      const Row out = result_row(row);
      const Row added = accumulate_ ? out : bias_.part(across.begin, across.size());
      for (int64_t i = 0; i < across.size(); i += lanes) {
        const Vector sum = load(sums[row - left.top] + i);
        out.store(i, added.present() ? sum + added.load(i) : sum);
      }
    }
  }

  StoredOperand left_;
  StoredOperand right_;
  Row result_;
  Row bias_;
  bool accumulate_;
  int64_t columns_;
  int64_t depth_;  ///< in words
  int64_t padded_depth_;
  bool packs_left_;
  float* packed_left_ = nullptr;
  float* packed_right_ = nullptr;
};

bool multiply_words(const Matmul& matmul) {
  const StoredOperand right(matmul.right);
  if (matmul.left.size(0) < tile_height || matmul.left.size(1) > most_depth ||
      (right.transposed && !right.has_words())) {
    return false;
  }
  for_each_rectangle(matmul, /*reads_left_in_place=*/matmul.left.is_contiguous(),
                     [&](Range down, Range across) { PairMatmul(matmul).multiply(down, across); });
  return true;
}

#else

bool multiply_words(const Matmul& /*matmul*/) { return false; }

#endif

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {

HWY_EXPORT(multiply_words);

bool multiply_pairs(const Matmul& matmul) { return HWY_DYNAMIC_DISPATCH(multiply_words)(matmul); }

}  // namespace weft
#endif
