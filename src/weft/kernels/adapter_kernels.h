#pragma once

#include "weft/kernels/optimizer_kernels.h"

// The dtype and shape conventions at the top of kernels.h apply here too.

namespace weft {

/// Dropout with a counter-based mask. An element is kept if the upper 24 bits of mix(mix(token key
/// ^ key) ^ column) are at least `threshold`. constants.h defines mix().
struct Dropout {
  double rate = 0;
  Tensor token_keys;  ///< [tokens], 32-bit values; undefined for no dropout
  uint32_t key = 0;
  int64_t first_column = 0;  ///< offset of this shard in the full matrix

  bool is_on() const { return token_keys.defined() && rate > 0; }
  int64_t threshold() const { return static_cast<int64_t>(rate * 0x1p24); }
};

/// x, [tokens, in], after dropout and in float32.
Tensor apply_dropout(const Tensor& x, const Dropout& dropout);

/// The LoRA term, scale × dropout(x) · downᵀ · upᵀ, where `down` is LoRA A and `up` is LoRA B. Both
/// are float32 whatever the compute dtype; GPU kernels cast them to it, as PyTorch's autocast does.
struct Lora {
  Tensor down;  ///< [rank, in]
  Tensor up;    ///< [out, rank]
  double scale = 1;
  Dropout dropout;
};

/// Gradients are accumulated into these tensors. Any of them may be undefined.
struct LoraGradients {
  Tensor x;  ///< in the compute dtype
  Tensor down;
  Tensor up;
};

/// A rectangular slice of a quantized matrix.
struct PackedBox {
  Tensor blocks;  ///< [blocks, bytes of a block], for the full matrix
  int64_t width;  ///< number of columns in the full matrix
  Range rows;
  Range columns;
};

/// A block of small floats, followed by their scale. A matrix's width is a multiple of
/// `block_values`.
struct PackedFloats {
  int64_t value_bytes() const { return is_mxfp4 ? block_values / 2 : block_values; }
  int64_t block_bytes() const { return value_bytes() + (is_mxfp4 ? 1 : 4); }

  /// MXFP4 has two values in a byte, the first in the low nibble, and one byte s for a scale of
  /// 2^(s - 127). Otherwise the values are FP8 (e4m3), and the scale is a float32.
  bool is_mxfp4;
  int64_t block_values;
};

/// The operations of LoRA and QLoRA.
class AdapterKernels : public OptimizerKernels {
 public:
  /// Adds the LoRA term to `output`, [tokens, out], of which only the last dimension need be
  /// contiguous. x: [tokens, in]. Returns dropout(x) · downᵀ for the backward pass, in float32 or
  /// the compute dtype.
  virtual Tensor add_lora(const Tensor& x, const Lora& term, const Tensor& output) const = 0;

  /// `gradient` is laid out like the `output` of `add_lora`, and `lora_hidden` is its return value.
  virtual void lora_backward(const Tensor& gradient, const Tensor& x, const Tensor& lora_hidden,
                             const Lora& term, const LoraGradients& gradients) const = 0;

  /// values: [blocks, nf4::block_values], float32. Returns [blocks, nf4::block_bytes].
  virtual Tensor pack_nf4(const Tensor& values) const = 0;

  /// Dequantizes into `values`, which has the shape of `box` and a compute dtype.
  virtual void unpack_nf4(const PackedBox& box, const Tensor& values) const = 0;

  /// The same for MXFP4 and FP8.
  virtual void unpack_floats(const PackedFloats& code, const PackedBox& box,
                             const Tensor& values) const = 0;

  /// How many elements of a quantized weight to dequantize for one matmul.
  virtual int64_t panel_values() const { return nf4::values_in_cache; }
};

}  // namespace weft
