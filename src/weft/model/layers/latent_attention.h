#pragma once

#include "weft/model/layers/self_attention.h"

namespace weft {

/// Of the norms on the latents, whatever the config says.
inline constexpr double latent_norm_epsilon = 1e-6;

struct LatentConfig {
  int64_t query_rank;  ///< 0 if q comes straight from the input
  int64_t key_value_rank;
  int64_t plain_dim;   ///< the part of a head of q and k without RoPE
  int64_t rotary_dim;  ///< the part with RoPE; all heads share it in k
  int64_t value_dim;
  bool rotates_neighbours;  ///< RoPE's pairs are (2i, 2i + 1)
  bool has_bias;
};

/// DeepSeek's multi-head latent attention. It expands the latent to every head's key and value, and
/// pads q, k and v with zeros to one size, so that the usual kernels run it.
class LatentAttention final : public SelfAttention {
 public:
  /// Takes the heads, the scale and RoPE from `attention`.
  LatentAttention(AttentionConfig attention, const LatentConfig& latent);

  const LatentConfig& latent() const { return latent_; }

  void declare(WeightBuilder& weights) const override;
  Tensor forward(const LinearInput& input, const ForwardContext& context) const override;
  SublayerCost cost(const CostContext& context) const override;

 private:
  Tensor as_head(const Tensor& rotary, const Tensor& plain) const;

  LatentConfig latent_;
};

}  // namespace weft
