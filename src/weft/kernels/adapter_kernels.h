#pragma once

#include <array>

#include "weft/kernels/optimizer_kernels.h"

// kernels.h says what holds for the types and shapes of all kernels.

namespace weft {

/// Zeroes a share of a matrix's values, and scales the others up to keep their mean. A value is
/// kept if the upper 24 bits of mix(mix(its token's key ^ key) ^ its column) are at least
/// `threshold`, with the mix of `Dither`.
struct Dropout {
  double rate = 0;
  Tensor token_keys;  ///< [tokens], of 32 bits each; absent for no dropout
  uint32_t key = 0;
  int64_t first_column = 0;  ///< where the matrix starts in the whole one

  bool is_on() const { return token_keys.defined() && rate > 0; }
  int64_t threshold() const { return static_cast<int64_t>(rate * 0x1p24); }
};

/// LoRA's term, scale × dropout(x) · downᵀ · upᵀ. It is float32 in any compute type.
struct LowRank {
  Tensor down;  ///< [rank, in]
  Tensor up;    ///< [out, rank]
  double scale = 1;
  Dropout dropout;
};

/// Each is added to, and may be absent.
struct LowRankGradients {
  Tensor x;  ///< in the compute type
  Tensor down;
  Tensor up;
};

/// QLoRA's 4-bit NormalFloat, as bitsandbytes has it. A matrix's values, row after row, form
/// blocks. Each is a row of bytes: two levels to a byte, the first in the upper half, and then the
/// largest magnitude as float32. A value is its level times that.
namespace nf4 {

inline constexpr int64_t block_values = 64;
inline constexpr int64_t level_bytes = block_values / 2;
inline constexpr int64_t block_bytes = level_bytes + 4;

inline constexpr std::array<float, 16> levels{-1.F,
                                              -0.6961928009986877F,
                                              -0.5250730514526367F,
                                              -0.39491748809814453F,
                                              -0.28444138169288635F,
                                              -0.18477343022823334F,
                                              -0.09105003625154495F,
                                              0.F,
                                              0.07958029955625534F,
                                              0.16093020141124725F,
                                              0.24611230194568634F,
                                              0.33791524171829224F,
                                              0.44070982933044434F,
                                              0.5626170039176941F,
                                              0.7229568362236023F,
                                              1.F};

/// Keeps a block of zeros from being divided by zero.
inline constexpr float least_magnitude = 1e-38F;

}  // namespace nf4

/// Some rows and columns of a matrix in NF4.
struct PackedBox {
  Tensor blocks;  ///< [blocks, nf4::block_bytes]: the whole matrix's
  int64_t width;  ///< the whole matrix's
  Range rows;
  Range columns;
};

/// The operations of LoRA and QLoRA.
class AdapterKernels : public OptimizerKernels {
 public:
  /// Adds the term to `output`, [tokens, out], of which only the last dimension need be contiguous.
  /// x: [tokens, in]. Returns dropout(x) · downᵀ, for the backward pass.
  virtual Tensor add_low_rank(const Tensor& x, const LowRank& term, const Tensor& output) const = 0;

  /// `gradient` is laid out like that `output`, and `narrowed` is what was returned.
  virtual void low_rank_backward(const Tensor& gradient, const Tensor& x, const Tensor& narrowed,
                                 const LowRank& term, const LowRankGradients& gradients) const = 0;

  /// values: [blocks, nf4::block_values], float32. Returns [blocks, nf4::block_bytes].
  virtual Tensor pack_nf4(const Tensor& values) const = 0;

  /// Overwrites `values`, which has the box's shape and a compute type.
  virtual void unpack_nf4(const PackedBox& box, const Tensor& values) const = 0;
};

}  // namespace weft
