#pragma once

#include <set>

#include "weft/kernels/cuda/gpu.h"
#include "weft/kernels/reference/reference_kernels.h"
#include "weft/kernels/self_check.h"

namespace weft {

/// cuBLAS's matmuls, libtorch's attention and weft's fused kernels. Only experts
/// that cannot use libtorch's grouped matmul make the host wait. Each group of methods has its own
/// file in this folder.
class CudaKernels final : public ReferenceKernels {
 public:
  /// The `replaced` operations fall back to the reference kernels, or to blockwise attention.
  explicit CudaKernels(Gpu& gpu, std::set<Operation> replaced = {});

  at::Device device() const override { return gpu_.device(); }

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

  /// These kernels also round each head's key gradient, x · Aᵀ, and the logits.
  int roundings() const override { return 2; }

  Tensors tokens_of_experts(const Tensor& chosen) const override;
  Tensor grouped_linear(const Tensor& x, const Tensor& weights,
                        const RowGroups& groups) const override;
  void grouped_linear_backward_weight(const Tensor& gradient, const Tensor& x,
                                      const RowGroups& groups,
                                      const Tensor& weights_gradient) const override;

  AttentionResult paged_attention(const PagedAttention& input) const override;
  SampledTokens sample(const Sampling& input) const override;
  bool has_graphs() const override { return true; }
  std::function<void()> capture_graph(const std::function<void()>& work) const override {
    return gpu_.capture_graph(work);
  }

  Tensor add_lora(const Tensor& x, const Lora& term, const Tensor& output) const override;
  void lora_backward(const Tensor& gradient, const Tensor& x, const Tensor& lora_hidden,
                     const Lora& term, const LoraGradients& gradients) const override;
  Tensor pack_nf4(const Tensor& values) const override;
  void unpack_nf4(const PackedBox& box, const Tensor& values) const override;
  int64_t panel_values() const override { return nf4::values_on_gpu; }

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
  bool has_grouped_mm(const Tensor& x, const Tensor& weights) const;
  bool lacks(Operation operation) const { return replaced_.contains(operation); }

  Gpu& gpu_;
  std::set<Operation> replaced_;
  Tensor nf4_levels_;
};

}  // namespace weft
