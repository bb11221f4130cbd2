#pragma once

#include "weft/model/sublayer.h"

namespace weft {

struct MlpConfig {
  int64_t width;
  Activation activation;
  bool gated;
  bool has_bias = false;
  std::vector<std::string> input;  ///< the name of one module, or of gate and up
  std::string output;
  double gate_scale = 1;    ///< multiplies the activation's input
  std::string output_gate;  ///< a linear to one logit, whose sigmoid multiplies the output
};

/// output(activation(gate(x)) × up(x)), or output(activation(input(x))) without a gate.
class Mlp final : public Sublayer {
 public:
  explicit Mlp(MlpConfig config) : config_(std::move(config)) {}

  const MlpConfig& config() const { return config_; }

  void declare(WeightBuilder& weights) const override;
  Tensor forward(const LinearInput& input, const ForwardContext& context) const override;
  SublayerCost cost(const CostContext& context) const override;
  double scratch_bytes(const CostContext& context, double tokens) const override;
  bool supports_shared_prefixes() const override { return true; }

 private:
  TpSection columns() const { return {config_.width}; }

  MlpConfig config_;
};

}  // namespace weft
