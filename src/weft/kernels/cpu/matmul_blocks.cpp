// One thread's matmul. A block of the right operand is packed to stay in the L2 cache, and a few
// rows of the left operand at a time stay in L1 while they are multiplied by all of it. Meanwhile
// the next block is prefetched, so weights stream from memory while the arithmetic runs.

#define HWY_TARGET_INCLUDE "weft/kernels/cpu/matmul_blocks.cpp"

#include <unistd.h>

#include "weft/kernels/cpu/matmul.h"
#include "weft/kernels/cpu/matmul_packing.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/threads.h"

#ifndef WEFT_MATMUL_SCRATCH
#define WEFT_MATMUL_SCRATCH
namespace weft {
inline int64_t knob(const char* n, int64_t d) {
  const char* v = getenv(n);
  return v ? atoi(v) : d;
}
}  // namespace weft
#endif

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {
namespace {

// A thread's scratch memory, in words.
constexpr int64_t left_words = 448 << 10;
constexpr int64_t right_words = 192 << 10;
constexpr int64_t sum_words = 384 << 10;
static_assert(4 * (left_words + right_words + sum_words) == matmul_scratch_bytes);

/// The columns whose partial sums are kept from one block of the depth to the next.
constexpr int64_t most_columns = 384;

// AVX-512 has twice the registers.
constexpr int register_rows = lanes == 16 ? 8 : 6;
constexpr int register_vectors = lanes == 16 ? 3 : 2;

struct Blocking {
  int64_t tile_rows;
  int64_t strip_width;
  int64_t depth;  ///< in words; a tile's rows of this length take half of the L1 cache or more
};
const Blocking for_vectors{register_rows, register_vectors * lanes, knob("KC", 768)};
constexpr Blocking for_amx{2 * amx_tile, 4 * amx_tile, 18 * amx_tile};

/// A third of the L2 cache, which leaves room for the next block's source.
int64_t right_block_words() {
  static const int64_t words = knob(
      "RW", std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE) / 3 / 4, 48 << 10, right_words));
  return words;
}
const int64_t pf = knob("PF", 7);

/// Splits `whole` into the fewest nearly equal ranges of up to `most`, cut at multiples of `unit`.
class Cuts {
 public:
  Cuts(Range whole, int64_t most, int64_t unit)
      : whole_(whole),
        unit_(unit),
        count_(std::max<int64_t>(1, divide_up(whole.size(), std::max(unit, most / unit * unit)))) {}

  int64_t count() const { return count_; }
  Range operator[](int64_t index) const {
    return aligned_part(whole_.size(), count_, index, unit_).shifted(whole_.begin);
  }

 private:
  Range whole_;
  int64_t unit_;
  int64_t count_;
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
    if ((offset_ += 64) < bytes_) return;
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

/// What the next tile needs comes first.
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

/// The ranges of a matmul that one packed block of its right operand covers.
struct Block {
  const Matmul* matmul;
  Range rows;
  Range depth;
  Range columns;
  bool packs_left;    ///< false if the previous block has the same rows and depth
  int64_t first_sum;  ///< the column of the partial sums at which this block starts

  Matrix left() const { return matmul->left.block(rows, depth); }
  Matrix right() const { return matmul->right.block(depth, columns); }
};

template <typename Words>
class BlockedMatmul {
 public:
  BlockedMatmul(const MatmulUnit& unit, float* scratch)
      : amx_(unit.amx),
        blocking_(amx_ != nullptr ? for_amx : for_vectors),
        packed_left_(scratch),
        packed_right_(scratch + left_words),
        sums_(scratch + left_words + right_words) {}

  /// Each block runs once the next one is known, so that it can prefetch that.
  void add(const Matmul& matmul) {
    if (matmul.result.rows == 0 || matmul.result.columns == 0) return;
    const Cuts depths({0, matmul.left.columns}, blocking_.depth * Words::per_word,
                      amx_tile * Words::per_word);
    const int64_t depth = padded_words(depths[0].size());
    const bool keeps_sums = depths.count() > 1 && !matmul.accumulate;
    int64_t most_rows = keeps_sums ? sum_words / most_columns : matmul.result.rows;
    if (!reads_in_place(matmul.left))
      most_rows = std::min(most_rows, left_words / left_stride(depth));
    const Cuts downs({0, matmul.result.rows}, std::max(most_rows, row_unit), row_unit);
    const Cuts spans({0, matmul.result.columns}, keeps_sums ? most_columns : INT32_MAX,
                     blocking_.strip_width);
    const int64_t width = std::min(right_block_words() / depth, most_columns);
    for (int64_t down = 0; down < downs.count(); ++down) {
      for (int64_t span = 0; span < spans.count(); ++span) {
        const Cuts acrosses(spans[span], width, blocking_.strip_width);
        for (int64_t deep = 0; deep < depths.count(); ++deep) {
          for (int64_t across = 0; across < acrosses.count(); ++across) {
            const Range columns = acrosses[across];
            advance({&matmul, downs[down], depths[deep], columns, across == 0,
                     keeps_sums ? columns.begin - spans[span].begin : 0});
          }
        }
      }
    }
  }

  void finish() { advance({}); }

 private:
  /// Whole tiles for every unit.
  static constexpr int64_t row_unit = register_rows == 8 ? 32 : 96;

  static int64_t padded_words(int64_t depth) {
    return round_up(std::max<int64_t>(depth, 1), amx_tile * Words::per_word) / Words::per_word;
  }

  /// An odd number of cache lines spreads the rows over all sets of the cache.
  static int64_t left_stride(int64_t words) { return (words / 16 | 1) * 16; }

  /// AMX gets a copy, so that its stride is one of a few.
  bool reads_in_place(const Matrix& left) const {
    if (amx_ != nullptr || left.transposed || left.is_bfloat16 != (Words::per_word == 2))
      return false;
    return left.columns % Words::per_word == 0 && left.stride % Words::per_word == 0 &&
           reinterpret_cast<uintptr_t>(left.data) % sizeof(float) == 0;
  }

  void advance(const Block& next) {
    const Block block = std::exchange(waiting_, next);
    if (block.matmul == nullptr) return;
    prefetches_.right = next.matmul != nullptr && (pf & 1) ? Prefetch(next.right()) : Prefetch();
    run(block);
  }

  void run(const Block& block) {
    const Matmul& matmul = *block.matmul;
    const int64_t depth = padded_words(block.depth.size());
    const int64_t unit = amx_ != nullptr ? amx_tile : lanes;
    const int64_t height = block.rows.size();
    const int64_t width = round_up(block.columns.size(), unit);
    Matrix left{packed_left_, round_up(height, unit), depth, left_stride(depth)};
    if (reads_in_place(matmul.left)) {
      left = {block.left().data, height, block.depth.size() / Words::per_word,
              matmul.left.stride / Words::per_word};
    } else if (block.packs_left) {
      pack<Words, true>(block.left(), {packed_left_, left.rows, depth, left.stride});
    }
    const PackedBlock right{packed_right_, depth, width, blocking_.strip_width};
    pack<Words, false>(block.right(), right);

    const Matrix result = matmul.result.block(block.rows, block.columns);
    const bool is_first = block.depth.begin == 0;
    const bool is_last = block.depth.end == matmul.left.columns;
    const bool keeps_sums = !matmul.accumulate && !(is_first && is_last);
    const bool is_direct = amx_ == nullptr && matmul.accumulate && width == result.columns;
    const Range all{0, height};
    for (int64_t top = 0; top < height; top += blocking_.tile_rows) {
      const Range rows = all.overlap({top, top + blocking_.tile_rows});
      const Range next = all.overlap(rows.shifted(blocking_.tile_rows));
      if (!next.empty()) {
        if (pf & 2) prefetches_.left = Prefetch(left.some_rows(next));
        if ((pf & 4) && (is_last || !keeps_sums))
          prefetches_.result = Prefetch(result.some_rows(next));
      }
      float* sums = sums_ + (keeps_sums ? top * most_columns + block.first_sum : 0);
      multiply_rows(
          {.left = static_cast<const float*>(left.some_rows(rows).data),
           .left_stride = left.stride,
           .result = is_direct ? static_cast<float*>(result.some_rows(rows).data) : sums,
           .result_stride = is_direct ? result.stride : most_columns,
           .rows = amx_ != nullptr ? round_up(rows.size(), unit) : rows.size(),
           .depth = amx_ != nullptr ? depth : divide_up(block.depth.size(), Words::per_word),
           .accumulate = is_direct || (keeps_sums && !is_first)},
          right);
      if (is_direct || (keeps_sums && !is_last)) continue;
      const float* bias = matmul.bias != nullptr ? matmul.bias + block.columns.begin : nullptr;
      result.is_bfloat16 ? write<hwy::bfloat16_t>(sums, result.some_rows(rows), bias, false)
                         : write<float>(sums, result.some_rows(rows), bias, matmul.accumulate);
    }
  }

  void multiply_rows(TileMatmul tile, const PackedBlock& right) {
    tile.right_stride = right.strip_width;
    for (int64_t start = 0; start < right.columns; start += right.strip_width) {
      tile.right = right.strip_at(start);
      tile.columns = std::min(right.strip_width, right.columns - start);
      if (amx_ != nullptr) {
        // As many as the vector loop would ask for in the same time.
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
    for (int64_t row = 0; row < result.rows; ++row, sums += most_columns) {
      Element* to = static_cast<Element*>(result.data) + row * result.stride;
      const float* added = accumulate ? reinterpret_cast<const float*>(to) : bias;
      const auto value = [&](int64_t i, size_t count) HWY_ATTR {
        Vector sum = load(sums + i);
        if (added != nullptr) sum += hn::LoadN(floats, added + i, count);
        if constexpr (sizeof(Element) == 2) {
          return hn::DemoteTo(elements, sum);
        } else {
          return sum;
        }
      };
      int64_t i = 0;
      for (; i + lanes <= result.columns; i += lanes) hn::StoreU(value(i, lanes), elements, to + i);
      if (const int64_t rest = result.columns - i; rest > 0)
        hn::StoreN(value(i, rest), elements, to + i, rest);
    }
  }

  void (*amx_)(const TileMatmul&);
  Blocking blocking_;
  float* packed_left_;
  float* packed_right_;
  float* sums_;  ///< [rows, most_columns]
  Block waiting_{};
  Prefetches prefetches_;
};

template <typename Words>
void multiply_all(std::span<const Matmul> matmuls, float* scratch) {
  BlockedMatmul<Words> blocked(matmuls.front().unit, scratch);
  for (const Matmul& matmul : matmuls) blocked.add(matmul);
  blocked.finish();
}

void multiply_in_blocks(std::span<const Matmul> matmuls, float* scratch) {
  matmuls.front().unit.is_bfloat16 ? multiply_all<Pairs>(matmuls, scratch)
                                   : multiply_all<Singles>(matmuls, scratch);
}

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {

HWY_EXPORT(multiply_in_blocks);

void multiply_on_this_thread(std::span<const Matmul> matmuls) {
  if (matmuls.empty()) return;
  thread_local const Tensor scratch = uninitialized({matmul_scratch_bytes / 4});
  HWY_DYNAMIC_DISPATCH(multiply_in_blocks)(matmuls, scratch.data_ptr<float>());
}

}  // namespace weft
#endif
