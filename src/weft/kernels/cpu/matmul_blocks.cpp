// One thread's matmul. A block of the right operand is packed to stay in the L2 cache, and a few
// rows of the left operand at a time stay in L1 while they are multiplied by all of it. Meanwhile
// the next block is prefetched, so weights stream from memory while the arithmetic runs.

#define HWY_TARGET_INCLUDE "weft/kernels/cpu/matmul_blocks.cpp"

#include <unistd.h>

#include "weft/kernels/cpu/matmul_tiles.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/threads.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {
namespace {

// A thread's scratch memory, in words.
constexpr int64_t sum_words = 384 << 10;
constexpr int64_t right_words = 192 << 10;
constexpr int64_t left_words = 448 << 10;
static_assert(4 * (left_words + right_words + sum_words) == matmul_scratch_bytes);

/// A third of the L2 cache, which leaves room for the next block's source.
int64_t right_block_words() {
  static const int64_t words =
      std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE) / 3 / 4, 48 << 10, right_words);
  return words;
}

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
  BlockedMatmul(const MatmulUnit& unit, float* scratch, TileQueue& queue)
      : is_amx_(unit.amx != nullptr),
        blocking_(Blocking::of(unit)),
        sums_(scratch),
        packed_right_(scratch + sum_words),
        packed_left_(scratch + sum_words + right_words),
        queue_(queue),
        tiles_(unit, sums_) {}

  /// Each block runs once the next one is known, so that it can prefetch that.
  void add(const Matmul& matmul) {
    if (matmul.result.rows == 0 || matmul.result.columns == 0) return;
    const Cuts depths({0, matmul.left.columns}, blocking_.depth * Words::per_word,
                      amx_tile * Words::per_word);
    const int64_t depth = padded_words(depths[0].size());
    const bool keeps_sums = depths.count() > 1 && !matmul.accumulate;
    int64_t most_rows = keeps_sums ? sum_words / most_block_columns : matmul.result.rows;
    if (!reads_in_place(matmul.left))
      most_rows = std::min(most_rows, left_words / left_stride(depth));
    const Cuts downs({0, matmul.result.rows}, std::max(most_rows, row_unit), row_unit);
    const Cuts spans({0, matmul.result.columns}, keeps_sums ? most_block_columns : INT32_MAX,
                     blocking_.strip_width);
    const int64_t width = std::min(right_block_words() / depth, most_block_columns);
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
    if (is_amx_ || left.transposed || left.is_bfloat16 != (Words::per_word == 2)) return false;
    return left.columns % Words::per_word == 0 && left.stride % Words::per_word == 0 &&
           reinterpret_cast<uintptr_t>(left.data) % sizeof(float) == 0;
  }

  void advance(const Block& next) {
    const Block block = std::exchange(waiting_, next);
    if (block.matmul == nullptr) return;
    const PackedMatmul packed = pack_operands(block);
    tiles_.prefetch(next.matmul != nullptr ? next.right() : Matrix());
    queue_.start(packed, divide_up(block.rows.size(), blocking_.tile_rows));
    for (Range own = queue_.take_first(); !own.empty(); own = queue_.take_first()) {
      for (int64_t tile = own.begin; tile < own.end; ++tile)
        tiles_.multiply(packed, tile, tile + 1);
    }
    queue_.finish();
  }

  PackedMatmul pack_operands(const Block& block) const {
    const Matmul& matmul = *block.matmul;
    const int64_t padded = padded_words(block.depth.size());
    const int64_t depth = is_amx_ ? padded : divide_up(block.depth.size(), Words::per_word);
    const int64_t height = block.rows.size();
    Matrix left{packed_left_, round_up(height, blocking_.padding), padded, left_stride(padded)};
    if (reads_in_place(matmul.left)) {
      left = {block.left().data, height, depth, matmul.left.stride / Words::per_word};
    } else if (block.packs_left) {
      pack<Words, true>(block.left(), {packed_left_, left.rows, padded, left.stride});
    }
    const PackedBlock right{packed_right_, padded,
                            round_up(block.columns.size(), blocking_.padding),
                            blocking_.strip_width};
    pack<Words, false>(block.right(), right);
    // Each block of a matmul that accumulates adds to the result by itself.
    const bool is_first = matmul.accumulate || block.depth.begin == 0;
    const bool is_last = matmul.accumulate || block.depth.end == matmul.left.columns;
    return {.left = left,
            .right = right,
            .depth = depth,
            .result = matmul.result.block(block.rows, block.columns),
            .bias = matmul.bias != nullptr ? matmul.bias + block.columns.begin : nullptr,
            .accumulate = matmul.accumulate,
            .partial_sums = is_first && is_last ? nullptr : sums_ + block.first_sum,
            .is_first = is_first,
            .is_last = is_last};
  }

  bool is_amx_;
  Blocking blocking_;
  float* sums_;
  float* packed_right_;
  float* packed_left_;
  TileQueue& queue_;
  TileMultiplier<Words> tiles_;
  Block waiting_{};
};

template <typename Words>
void multiply_as(std::span<const Matmul> matmuls, float* scratch, TileQueue& queue) {
  BlockedMatmul<Words> blocked(matmuls.front().unit, scratch, queue);
  for (const Matmul& matmul : matmuls) blocked.add(matmul);
  blocked.finish();
}

void multiply_blocks(std::span<const Matmul> matmuls, float* scratch, TileQueue& queue) {
  matmuls.front().unit.is_bfloat16 ? multiply_as<Pairs>(matmuls, scratch, queue)
                                   : multiply_as<Singles>(matmuls, scratch, queue);
}

template <typename Words>
bool help_as(const MatmulUnit& unit, float* scratch, TileQueue& queue) {
  TileMultiplier<Words> tiles(unit, scratch);
  return queue.help([&](const PackedMatmul& block, int64_t tile)
                        HWY_ATTR { tiles.multiply(block, tile, tile - 1); });
}

bool help_with_tiles(const MatmulUnit& unit, float* scratch, TileQueue& queue) {
  return unit.is_bfloat16 ? help_as<Pairs>(unit, scratch, queue)
                          : help_as<Singles>(unit, scratch, queue);
}

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {
namespace {

HWY_EXPORT(multiply_blocks);
HWY_EXPORT(help_with_tiles);

float* scratch_of_this_thread() {
  thread_local const Tensor scratch = uninitialized({matmul_scratch_bytes / 4});
  return scratch.data_ptr<float>();
}

}  // namespace

void multiply_in_order(std::span<const Matmul> matmuls, TileQueue& queue) {
  if (matmuls.empty()) return;
  HWY_DYNAMIC_DISPATCH(multiply_blocks)(matmuls, scratch_of_this_thread(), queue);
}

bool help_multiply(const MatmulUnit& unit, TileQueue& queue) {
  return HWY_DYNAMIC_DISPATCH(help_with_tiles)(unit, scratch_of_this_thread(), queue);
}

}  // namespace weft
#endif
