#pragma once

#include "weft/model/layers/recurrent_layer.h"

namespace weft {

struct DeltaNetConfig {
  int64_t key_heads;
  int64_t key_dim;
  int64_t heads;  ///< of values
  int64_t value_dim;
  int64_t taps;
  /// Qwen3-Next stores q, k, v and z in one module, and b and a in another, key head by key head.
  bool is_interleaved;
};

/// Qwen3.5's linear attention: a convolution, the gated delta rule and a gated norm.
class GatedDeltaNet final : public RecurrentLayer {
 public:
  explicit GatedDeltaNet(DeltaNetConfig config) : config_(config) {}

  const DeltaNetConfig& config() const { return config_; }

  void declare(WeightBuilder& weights) const override;
  Tensor forward(const LinearInput& input, const ForwardContext& context) const override;
  SublayerCost cost(const CostContext& context) const override;
  double scratch_bytes(const CostContext& context, double tokens) const override;
  double sequence_flops(double length, int tp) const override;
  CacheSpec cache_spec(const CacheContext& context) const override {
    return recurrence_cache(convolution(), values(), config_.key_dim, context);
  }

 private:
  TpSection keys() const {
    return {config_.key_heads, config_.key_dim, config_.heads / config_.key_heads};
  }
  TpSection values() const { return {config_.heads, config_.value_dim}; }
  ConvolutionConfig convolution() const;
  /// The modules of q, k, v and z, and those of b and a. Files quantize only the first kind.
  std::array<std::vector<WeightBuilder::Projection>, 2> projections() const;

  DeltaNetConfig config_;
};

}  // namespace weft
