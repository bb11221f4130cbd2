// A block of attention scores, [keys, columns], and the operations on it before the softmax.
// Compiled once per instruction set, like matmul_packing.h, which it includes.

#include <array>

#include "weft/kernels/cpu/attention_plan.h"
#include "weft/kernels/cpu/matmul_packing.h"
#include "weft/kernels/cpu/operands.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {

template <typename T>
struct alignas(64) PerColumn : std::array<T, tile_columns> {};

/// An uninitialized float32 matrix.
class Buffer {
 public:
  Buffer(int64_t rows, int64_t stride)
      : memory_(uninitialized({rows, stride})), data_(memory_.data_ptr<float>()), stride_(stride) {}

  float* operator[](int64_t row) const { return data_ + row * stride_; }
  int64_t rows() const { return memory_.size(0); }
  int64_t stride() const { return stride_; }
  void clear() const { std::fill_n(data_, memory_.numel(), 0.F); }

 private:
  Tensor memory_;
  float* data_;
  int64_t stride_;
};

/// A matmul operand, packed so that either dimension can be the depth (see matmul_unit.h). It is
/// written two rows at a time, so both dimensions are even.
template <typename Words>
struct PackedOperand {
  static constexpr bool is_paired = Words::per_word == 2;

  PackedOperand(int64_t rows, int64_t columns)
      : across(rows, columns / Words::per_word),
        down(is_paired ? Buffer(rows / 2, columns) : across) {}

  /// For results computed from `scores`. In float32 they overwrite `scores` in place.
  explicit PackedOperand(const Buffer& scores) : across(scores), down(scores) {
    if (is_paired) *this = PackedOperand(scores.rows(), tile_columns);
  }

  template <bool also_across = true>
  HWY_INLINE void put(int64_t row, int64_t column, Vector first, Vector second) const {
    if constexpr (is_paired) {
      const Vector both = Words::round(first, second);
      store(down[row / 2] + column, Words::interleave(both));
      if constexpr (also_across) {
        const hn::Half<Floats> half;
        hn::StoreU(hn::LowerHalf(half, both), half, across[row] + column / 2);
        hn::StoreU(hn::UpperHalf(half, both), half, across[row + 1] + column / 2);
      }
    } else {
      store(across[row] + column, first);
      store(across[row + 1] + column, second);
    }
  }

  /// Fills two rows that are `columns` wide, with zeros past the ends of the sources.
  HWY_INLINE void put_rows(int64_t row, int64_t columns, Row first, Row second) const {
    for (int64_t i = 0; i < columns; i += lanes) {
      put(row, i, i < first.size() ? first.load(i) : splat(0),
          i < second.size() ? second.load(i) : splat(0));
    }
  }

  Buffer across;  ///< each word packs neighbours within a row
  Buffer down;    ///< each word packs neighbours within a column
};

/// `width` is the tile's columns, rounded up to whole vectors.
inline void cap_scores(double limit, const Buffer& scores, int64_t keys, int64_t width) {
  const SoftCap cap(limit);
  for (int64_t key = 0; key < keys; ++key) {
    float* score = scores[key];
    for (int64_t c = 0; c < width; c += lanes) store(score + c, cap(load(score + c)));
  }
}

/// Soft-caps the scores, and replaces each slope with (slope - expected) × the cap's derivative.
inline void cap_scores_and_slopes(double limit, const Buffer& scores, const Buffer& slopes,
                                  const PerColumn<float>& expected, int64_t keys, int64_t width) {
  const SoftCap cap(limit);
  for (int64_t key = 0; key < keys; ++key) {
    float* score = scores[key];
    float* slope = slopes[key];
    for (int64_t c = 0; c < width; c += lanes) {
      const Vector capped = cap(load(score + c));
      store(score + c, capped);
      store(slope + c, (load(slope + c) - load(&expected[c])) * cap.slope_at(capped));
    }
  }
}

/// The biases of a share's keys. Adjacent columns cycle through the heads of the group, so each
/// key's biases are repeated cyclically, far enough that a vector load may start at any head.
class KeyBias {
 public:
  KeyBias(const Tensor& bias, const AttentionShare& share, int64_t group)
      : first_key_(share.keys.begin), group_(group), packed_(share.keys.size(), group + lanes) {
    const auto of_head = bias.accessor<float, 3>()[share.row];
    for (int64_t key = share.keys.begin; key < share.keys.end; ++key) {
      float* row = packed_[key - first_key_];
      for (int64_t i = 0; i < group; ++i) row[i] = of_head[share.kv_head * group + i][key];
      for (int64_t i = 0; i < lanes; ++i) row[group + i] = row[i];
    }
  }

  void add_to(const Buffer& scores, Range keys, Range columns) const {
    for (int64_t c = 0; c < columns.size(); c += lanes) {
      const float* bias = packed_[keys.begin - first_key_] + (columns.begin + c) % group_;
      float* score = scores[0] + c;
      for (int64_t key = 0; key < keys.size(); ++key, score += tile_columns) {
        store(score, load(score) + load(bias + key * (group_ + lanes)));
      }
    }
  }

 private:
  int64_t first_key_;
  int64_t group_;
  Buffer packed_;
};

}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
