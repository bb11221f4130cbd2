#pragma once

#include "weft/kernels/cpu/matmul_unit.h"
#include "weft/kernels/kernels.h"

namespace weft {

/// Each group of methods has its own file in this folder.
class CpuKernels final : public Kernels {
 public:
  /// A float32 unit upcasts bfloat16, which beats emulating its instructions.
  explicit CpuKernels(MatmulUnit for_bfloat16, bool decodes = false)
      : for_bfloat16_(for_bfloat16),
        for_decoding_(decodes ? nullptr : std::make_shared<CpuKernels>(for_bfloat16, true)) {}

  const Kernels& for_decoding() const override { return decodes() ? *this : *for_decoding_; }

  bool converts_weights(DType compute) const override {
    return compute == at::kFloat || for_bfloat16_.is_bfloat16;
  }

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
  Tensor scaled_activate(const Tensor& x, const Tensor& scales, Activation activation,
                         bool gated) const override;
  std::pair<Tensor, Tensor> scaled_activate_backward(const Tensor& gradient, const Tensor& x,
                                                     const Tensor& scales, Activation activation,
                                                     bool gated) const override;

  AttentionResult attention(const Heads& heads, const AttentionMask& mask) const override;
  void attention_backward(const Tensor& gradient, const Heads& heads, const AttentionMask& mask,
                          const AttentionResult& attended,
                          const Heads& heads_gradient) const override;

  Tensors tokens_of_experts(const Tensor& chosen) const override;
  Tensor grouped_linear(const Tensor& x, const Tensor& weights,
                        const RowGroups& groups) const override;
  void grouped_linear_backward_weight(const Tensor& gradient, const Tensor& x,
                                      const RowGroups& groups,
                                      const Tensor& weights_gradient) const override;
  Tensor sum_rows(const Tensor& x, const Tensor& indices) const override;

  Tensor convolve(const Convolution& input) const override;
  ConvolutionGradients convolve_backward(const Tensor& gradient,
                                         const Convolution& input) const override;
  Tensor gated_norm(const GatedNorm& input) const override;
  GatedNormGradients gated_norm_backward(const Tensor& gradient,
                                         const GatedNorm& input) const override;
  RecurrenceResult scan(const Recurrence& input) const override;
  RecurrenceGradients scan_backward(const RecurrenceResult& gradient,
                                    const Recurrence& input) const override;

  AttentionResult paged_attention(const PagedAttention& input) const override;
  Tensor scan_step(const Recurrence& input, const Tensor& slots) const override;
  SampledTokens sample(const Sampling& input) const override;
  bool quantized_linear(const Tensor& x, const std::optional<PackedFloats>& code,
                        const PackedBox& box, const Tensor& bias,
                        const Tensor& output) const override;

  Tensor add_lora(const Tensor& x, const Lora& term, const Tensor& output) const override;
  void lora_backward(const Tensor& gradient, const Tensor& x, const Tensor& lora_hidden,
                     const Lora& term, const LoraGradients& gradients) const override;
  Tensor pack_nf4(const Tensor& values) const override;
  void unpack_nf4(const PackedBox& box, const Tensor& values) const override;
  void unpack_floats(const PackedFloats& code, const PackedBox& box,
                     const Tensor& values) const override;

  TokenScores score_targets(const HeadInput& head) const override;
  HeadGradient cross_entropy(const HeadInput& head, const Tensor& token_weights,
                             const Tensor& weight_gradient) const override;

  Tensor sum_of_squares(const Tensor& x) const override;
  void adamw(const AdamState& state, const AdamStep& step) const override;
  void adamw_8bit(const Adam8BitState& state, const AdamStep& step) const override;
  void nesterov(const Tensor& gradient, const Tensor& mean,
                const MomentumStep& step) const override;
  void lion(const LionState& state, const LionStep& step) const override;
  RowsAndColumns row_and_column_squares(const Tensor& gradient, const Tensor& scale) const override;
  Tensor squares_of_direction(const Tensor& gradient, const RowsAndColumns& factors) const override;
  void descend(const Tensor& weight, const Tensor& gradient, const RowsAndColumns& factors,
               const FactoredStep& step) const override;

 private:
  MatmulUnit unit_for(DType compute) const {
    return compute == at::kBFloat16 ? for_bfloat16_ : MatmulUnit{};
  }

  /// Whether the linears use the thin matmul.
  bool decodes() const { return for_decoding_ == nullptr; }

  MatmulUnit for_bfloat16_;
  std::shared_ptr<const CpuKernels> for_decoding_;
};

}  // namespace weft
