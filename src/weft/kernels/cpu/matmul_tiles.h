// Multiplies the tiles of a packed block, and writes them to the result. Compiled once per
// instruction set, like matmul_packing.h, which it includes.

#include "weft/kernels/cpu/matmul_packing.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {

/// The width of a block, and the stride of its float32 sums.
inline constexpr int64_t most_block_columns = 384;

// AVX-512 has twice the registers.
inline constexpr int register_rows = lanes == 16 ? 8 : 6;
inline constexpr int register_vectors = lanes == 16 ? 3 : 2;

struct Blocking {
  static Blocking of(const MatmulUnit& unit) {
    if (unit.amx != nullptr) return {2 * amx_tile, 4 * amx_tile, 18 * amx_tile, amx_tile};
    return {register_rows, register_vectors * lanes, 768, lanes};
  }

  int64_t tile_rows;
  int64_t strip_width;
  int64_t depth;    ///< in words; a tile's rows of this length fit in the L1 cache
  int64_t padding;  ///< packed rows and columns are a multiple of this
};

/// Walks over a matrix's memory, and asks for one cache line at each step.
class Prefetch {
 public:
  Prefetch() = default;
  explicit Prefetch(const Matrix& matrix)
      : line_(static_cast<const char*>(matrix.data)),
        bytes_(matrix.line_length() * matrix.element_bytes()),
        stride_(matrix.stride * matrix.element_bytes()),
        lines_(matrix.lines()) {}

  bool is_done() const { return lines_ == 0; }

  HWY_INLINE void step() {
    if (is_done()) return;
    __builtin_prefetch(line_ + offset_, 0, 2);
    offset_ += 64;
    if (offset_ < bytes_) return;
    offset_ = 0;
    line_ += stride_;
    --lines_;
  }

 private:
  const char* line_ = nullptr;
  int64_t offset_ = 0;
  int64_t bytes_ = 0;
  int64_t stride_ = 0;
  int64_t lines_ = 0;
};

/// What the next tile needs comes before the next block's operand.
struct Prefetches {
  HWY_INLINE void step() {
    if (!result.is_done()) {
      result.step();
    } else if (!left.is_done()) {
      left.step();
    } else {
      right.step();
    }
  }

  Prefetch result;
  Prefetch left;
  Prefetch right;
};

template <typename Words>
class TileMultiplier {
 public:
  /// `sums` has room for one tile.
  TileMultiplier(const MatmulUnit& unit, float* sums)
      : amx_(unit.amx), blocking_(Blocking::of(unit)), sums_(sums) {}

  /// Spreads the prefetching of `operand` over the following tiles.
  void prefetch(const Matrix& operand) { prefetches_.right = Prefetch(operand); }

  /// `next_tile` is likely to follow, if the block has it.
  void multiply(const PackedMatmul& block, int64_t tile, int64_t next_tile) {
    const Range rows = rows_in(block, tile);
    if (const Range next = rows_in(block, next_tile); !next.empty()) {
      prefetches_.left = Prefetch(block.left.some_rows(next));
      if (block.is_last) prefetches_.result = Prefetch(block.result.some_rows(next));
    }
    const Matrix result = block.result.some_rows(rows);
    const bool is_direct =
        amx_ == nullptr && block.accumulate && block.right.columns == result.columns;
    float* sums = block.partial_sums != nullptr
                      ? block.partial_sums + rows.begin * most_block_columns
                      : sums_;
    multiply_strips({.left = static_cast<const float*>(block.left.some_rows(rows).data),
                     .left_stride = block.left.stride,
                     .result = is_direct ? static_cast<float*>(result.data) : sums,
                     .result_stride = is_direct ? result.stride : most_block_columns,
                     .rows = amx_ != nullptr ? round_up(rows.size(), amx_tile) : rows.size(),
                     .depth = block.depth,
                     .accumulate = is_direct || !block.is_first},
                    block.right);
    if (is_direct || !block.is_last) return;
    result.is_bfloat16 ? write<hwy::bfloat16_t>(sums, result, block.bias, false)
                       : write<float>(sums, result, block.bias, block.accumulate);
  }

 private:
  Range rows_in(const PackedMatmul& block, int64_t tile) const {
    return Range{0, block.result.rows}.overlap(
        {tile * blocking_.tile_rows, (tile + 1) * blocking_.tile_rows});
  }

  void multiply_strips(TileMatmul tile, const PackedBlock& right) {
    tile.right_stride = right.strip_width;
    for (int64_t start = 0; start < right.columns; start += right.strip_width) {
      tile.right = right.strip_at(start);
      tile.columns = std::min(right.strip_width, right.columns - start);
      if (amx_ != nullptr) {
        // About as many as the vector loop would ask for in the same time.
        for (int64_t step = 0; step < tile.depth / 4; ++step) prefetches_.step();
        amx_(tile);
      } else if (tile.columns == register_vectors * lanes) {
        multiply_strip<Words, register_rows, register_vectors>(tile, 0, 1, prefetches_);
      } else if (tile.columns == 2 * lanes) {
        multiply_strip<Words, register_rows, 2>(tile, 0, 1, prefetches_);
      } else {
        multiply_strip<Words, register_rows, 1>(tile, 0, 1, prefetches_);
      }
      tile.result += right.strip_width;
    }
  }

  template <typename Element>
  static void write(const float* sums, const Matrix result, const float* bias, bool accumulate) {
    const hn::Rebind<Element, Floats> elements;
    const auto rounded = [&](Vector x) HWY_ATTR {
      if constexpr (sizeof(Element) == 2) {
        return hn::DemoteTo(elements, x);
      } else {
        return x;
      }
    };
    for (int64_t row = 0; row < result.rows; ++row, sums += most_block_columns) {
      Element* to = static_cast<Element*>(result.data) + row * result.stride;
      const float* added = accumulate ? reinterpret_cast<const float*>(to) : bias;
      int64_t i = 0;
      for (; i + lanes <= result.columns; i += lanes) {
        const Vector sum = added != nullptr ? load(sums + i) + load(added + i) : load(sums + i);
        hn::StoreU(rounded(sum), elements, to + i);
      }
      if (const int64_t rest = result.columns - i; rest > 0) {
        const Vector term = added != nullptr ? hn::LoadN(floats, added + i, rest) : splat(0);
        hn::StoreN(rounded(load(sums + i) + term), elements, to + i, rest);
      }
    }
  }

  void (*amx_)(const TileMatmul&);
  Blocking blocking_;
  float* sums_;
  Prefetches prefetches_;
};

}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
