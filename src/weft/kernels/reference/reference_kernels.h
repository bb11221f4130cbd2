#pragma once

#include <c10/util/accumulate.h>

#include "weft/kernels/reference/optimizers.h"

namespace weft {

/// Each kernel upcasts its inputs to float32, applies the plain formula, and rounds once at the
/// end. Attention, the recurrent layers, the head and the adapters have their own files in this
/// folder.
class ReferenceKernels : public ReferenceOptimizers {
 public:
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
};

/// [..., width] as [tokens, width]. A size of -1 would be ambiguous where the width is 0.
inline Tensor as_matrix(const Tensor& x) {
  return x.reshape({c10::multiply_integers(x.sizes().slice(0, x.dim() - 1)), x.size(-1)});
}

inline TokenScores unset_scores(const HeadInput& head) {
  const auto unset = [&] { return head.hidden.new_empty(head.targets.sizes(), at::kFloat); };
  return {unset(), unset(), unset()};
}

inline Tensor as_float32(const Tensor& x) { return x.to(at::kFloat); }

/// cap × tanh(x / cap), or x where there is no cap.
inline Tensor soft_capped(const Tensor& x, std::optional<double> cap) {
  return cap ? x.div(*cap).tanh().mul(*cap) : x;
}

/// The gradient of `soft_capped` with respect to x, computed from its result.
inline Tensor soft_capped_backward(const Tensor& gradient, const Tensor& capped,
                                   std::optional<double> cap) {
  return cap ? gradient.mul(capped.div(*cap).square().neg().add(1)) : gradient;
}

}  // namespace weft
