#pragma once

#include "weft/kernels/optimizer_kernels.h"

// kernels.h says what holds for the types and shapes of all kernels.

namespace weft {

/// Zeroes a share of a matrix's values, and scales the others up to keep their mean. A value is
/// kept if the upper 24 bits of mix(mix(its token's key ^ key) ^ its column) are at least
/// `threshold`, with the mix of `StochasticRounding`.
struct Dropout {
  double rate = 0;
  Tensor token_keys;  ///< [tokens], of 32 bits each; absent for no dropout
  uint32_t key = 0;
  int64_t first_column = 0;  ///< where the matrix starts in the whole one

  bool is_on() const { return token_keys.defined() && rate > 0; }
  int64_t threshold() const { return static_cast<int64_t>(rate * 0x1p24); }
};

/// LoRA's term, scale × dropout(x) · downᵀ · upᵀ. The two matrices are float32 in any compute type;
/// a GPU rounds them to that, as PyTorch's autocast does.
struct Lora {
  Tensor down;  ///< [rank, in]
  Tensor up;    ///< [out, rank]
  double scale = 1;
  Dropout dropout;
};

/// Each is added to, and may be absent.
struct LoraGradients {
  Tensor x;  ///< in the compute type
  Tensor down;
  Tensor up;
};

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
  /// x: [tokens, in]. Returns dropout(x) · downᵀ for the backward pass, in float32 or the
  /// compute type.
  virtual Tensor add_lora(const Tensor& x, const Lora& term, const Tensor& output) const = 0;

  /// `gradient` is laid out like that `output`, and `lora_hidden` is what was returned.
  virtual void lora_backward(const Tensor& gradient, const Tensor& x, const Tensor& lora_hidden,
                             const Lora& term, const LoraGradients& gradients) const = 0;

  /// values: [blocks, nf4::block_values], float32. Returns [blocks, nf4::block_bytes].
  virtual Tensor pack_nf4(const Tensor& values) const = 0;

  /// Overwrites `values`, which has the box's shape and a compute type.
  virtual void unpack_nf4(const PackedBox& box, const Tensor& values) const = 0;

  /// How many values of a packed weight to widen for one product.
  virtual int64_t panel_values() const { return nf4::values_in_cache; }
};

}  // namespace weft
