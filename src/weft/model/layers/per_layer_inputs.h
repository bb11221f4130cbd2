#pragma once

#include "weft/model/sublayer.h"

// Gemma 4's per-layer embeddings: each token has an extra input, of `width` values, for each layer.

namespace weft {

struct PerLayerConfig {
  int64_t layers;
  int64_t width;
  int64_t vocabulary;
  Activation activation;
};

/// Computes all layers' inputs from the tokens and their embeddings, and adds nothing to the
/// residual stream. It goes first in the first block. The tp ranks divide the layers.
class PerLayerEmbedding final : public Sublayer {
 public:
  explicit PerLayerEmbedding(PerLayerConfig config) : config_(config) {}

  const PerLayerConfig& config() const { return config_; }

  void declare(WeightBuilder& weights) const override;
  Tensor forward(const LinearInput& input, const ForwardContext& context) const override;
  SublayerCost cost(const CostContext& context) const override;
  double scratch_bytes(const CostContext& context, double tokens) const override;
  bool supports_shared_prefixes() const override { return true; }

 private:
  TpSection layers() const { return {config_.layers, config_.width}; }

  PerLayerConfig config_;
};

/// projection(activation(gate(x)) × this layer's input)
class PerLayerGate final : public Sublayer {
 public:
  PerLayerGate(PerLayerConfig config, int64_t layer) : config_(config), layer_(layer) {}

  void declare(WeightBuilder& weights) const override;
  Tensor forward(const LinearInput& input, const ForwardContext& context) const override;
  SublayerCost cost(const CostContext& context) const override;
  double scratch_bytes(const CostContext& context, double tokens) const override;
  bool supports_shared_prefixes() const override { return true; }

 private:
  TpSection columns() const { return {config_.width}; }

  PerLayerConfig config_;
  int64_t layer_;
};

}  // namespace weft
