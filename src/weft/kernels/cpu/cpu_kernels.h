#pragma once

#include "weft/kernels/kernels.h"

namespace weft {

/// How matrices of bfloat16 are multiplied.
enum class Bfloat16Matmuls {
  upcast,  ///< upcast to float32, which beats emulation on a CPU without bfloat16
  native,  ///< in bfloat16, by oneDNN; needs at least AVX-512
};

/// Each group of methods has its own file in this folder.
class CpuKernels final : public Kernels {
 public:
  explicit CpuKernels(Bfloat16Matmuls matmuls) : matmuls_(matmuls) {}

  Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) const override;
  Tensor token_logits(const Tensor& x, const Tensor& weight) const override;
  Tensor linear_backward_input(const Tensor& gradient, const Tensor& weight) const override;
  void linear_backward_weight(const Tensor& gradient, const Tensor& x,
                              const Tensor& weight_gradient,
                              const Tensor& bias_gradient) const override;

  NormOutput add_norm(const Tensor& residual, const Tensor& branch, const Norm& norm,
                      DType compute) const override;
  Residual add_norm_backward(const NormOutput& gradient, const Tensor& sum, const Norm& norm,
                             const Tensor& weight_gradient, const Tensor& bias_gradient,
                             bool has_branch) const override;

  void rotate(const Tensor& x, const Tensor& cos, const Tensor& sin, bool inverse) const override;

  Tensor activate(const Tensor& x, Activation activation, bool gated) const override;
  Tensor activate_backward(const Tensor& gradient, const Tensor& x, Activation activation,
                           bool gated) const override;

  AttentionResult attention(const Heads& heads, const AttentionMask& mask) const override;
  void attention_backward(const Tensor& gradient, const Heads& heads, const AttentionMask& mask,
                          const AttentionResult& attended,
                          const Heads& heads_gradient) const override;

  Tensors tokens_of_experts(const Tensor& chosen, DType compute) const override;

  Tensor add_lora(const Tensor& x, const Lora& term, const Tensor& output) const override;
  void lora_backward(const Tensor& gradient, const Tensor& x, const Tensor& lora_hidden,
                     const Lora& term, const LoraGradients& gradients) const override;
  Tensor pack_nf4(const Tensor& values) const override;
  void unpack_nf4(const PackedBox& box, const Tensor& values) const override;

  TokenScores score_targets(const HeadInput& head) const override;
  HeadGradient cross_entropy(const HeadInput& head, const Tensor& token_weights,
                             const Tensor& weight_gradient) const override;

  Tensor sum_of_squares(const Tensor& x) const override;
  void adamw(const AdamState& state, const AdamStep& step) const override;
  void lion(const LionState& state, const LionStep& step) const override;
  RowsAndColumns row_and_column_squares(const Tensor& gradient, const Tensor& scale) const override;
  Tensor squares_of_direction(const Tensor& gradient, const RowsAndColumns& factors) const override;
  void descend(const Tensor& weight, const Tensor& gradient, const RowsAndColumns& factors,
               const FactoredStep& step) const override;

 private:
  /// The dtype that matmul operands are converted to, for a given compute dtype.
  DType operand_type(DType compute) const {
    return matmuls_ == Bfloat16Matmuls::native ? compute : at::kFloat;
  }

  Bfloat16Matmuls matmuls_;
};

}  // namespace weft
