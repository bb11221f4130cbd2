#pragma once

#include <functional>

#include "weft/kernels/reference/reference_kernels.h"
#include "weft/kernels/self_check.h"
#include "weft/kernels/xla/operators.h"

namespace weft {

/// The mesh axes that shard a batch's rows on XLA. A batch has one row per device along them.
inline const xla::ShardingSpec xla_row_sharding = "dp+fsdp+sp";

/// The reference kernels, which XLA fuses, arranged so that each device works on its own row and
/// holds only a block of the scores or logits at a time.
class XlaKernels final : public ReferenceKernels {
 public:
  struct Options {
    int64_t rows;  ///< dp × fsdp × sp
    int64_t tp;
    int64_t hidden = 0;
    /// The Pallas kernel masks by segment and index, not position, so ring attention cannot use it.
    bool uses_flash = false;
  };

  explicit XlaKernels(const Options& options) : options_(options) {}

  at::Device device() const override { return {at::kXLA, 0}; }
  Tensor sum_of_squares(const Tensor& x) const override { return x.square().sum(); }

  void linear_backward_weight(const Tensor& gradient, const Tensor& x,
                              const Tensor& weight_gradient,
                              const Tensor& bias_gradient) const override;

  NormOutput add_norm(const Tensor& residual, const Tensor& branch, const Norm& norm,
                      DType compute) const override;
  Residual add_norm_backward(const NormOutput& gradient, const Tensor& sum, const Norm& norm,
                             const Tensor& weight_gradient, const Tensor& bias_gradient,
                             bool has_branch) const override;

  Tensor activate_backward(const Tensor& gradient, const Tensor& x, Activation activation,
                           bool gated) const override;

  /// A query sees no key of a later index than its own, and there are as many keys as queries.
  AttentionResult attention(const Heads& heads, const AttentionMask& mask) const override;
  void attention_backward(const Tensor& gradient, const Heads& heads, const AttentionMask& mask,
                          const AttentionResult& attended,
                          const Heads& heads_gradient) const override;

  Tensors tokens_of_experts(const Tensor& chosen) const override { return Tensors(chosen.size(1)); }

  TokenScores score_targets(const HeadInput& head) const override;
  HeadGradient cross_entropy(const HeadInput& head, const Tensor& token_weights,
                             const Tensor& weight_gradient) const override;

 private:
  bool takes_flash(const AttentionMask& mask) const;
  xla::Flash flash(const Heads& heads, const AttentionMask& mask) const;

  Options options_;
};

/// Collective. Checks the Pallas kernel, forward and backward, against the reference on the host.
/// `holds_for_all` returns whether every host called it with true.
KernelCheck check_flash(XlaKernels::Options options, int64_t head_dim, DType compute,
                        const std::function<bool(bool)>& holds_for_all);

}  // namespace weft
