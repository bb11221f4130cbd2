#pragma once

#include "weft/model/layers/recurrent_layer.h"

namespace weft {

struct Mamba2Config {
  std::string prefix;  ///< of its modules' names
  int64_t heads;
  int64_t head_dim;
  int64_t groups;  ///< of neighbouring heads, which share B and C
  int64_t state_dim;
  int64_t taps;
  bool convolution_bias;
  bool input_bias;
  bool output_bias;
  std::pair<double, double> step_limits{0, INFINITY};

  int64_t norm_groups;  ///< 0 for no norm
  bool gates_before_norm = true;
  std::vector<double> multipliers;  ///< of z, x, B, C and dt, or none
  bool output_takes_lora = true;
};

/// A Mamba-2 mixer: a convolution, a selective state space and a gated norm.
class Mamba2 final : public RecurrentLayer {
 public:
  explicit Mamba2(Mamba2Config config) : config_(std::move(config)) {}

  const Mamba2Config& config() const { return config_; }

  void declare(WeightBuilder& weights) const override;
  Tensor forward(const LinearInput& input, const ForwardContext& context) const override;
  SublayerCost cost(const CostContext& context) const override;
  double scratch_bytes(const CostContext& context, double tokens) const override;
  double sequence_flops(double length, int tp) const override;
  CacheSpec cache_spec(const CacheContext& context) const override {
    return recurrence_cache(convolution(), inner(), config_.state_dim, context);
  }

 private:
  TpSection inner() const { return {config_.heads, config_.head_dim}; }
  TpSection states() const {
    return {config_.groups, config_.state_dim, config_.heads / config_.groups};
  }
  ConvolutionConfig convolution() const;
  bool has_whole_norm_groups(int tp) const {
    return config_.norm_groups > 0 && config_.norm_groups % tp == 0;
  }
  LinearInput gate(const Tensor& y, const Tensor& z, const ForwardContext& context) const;
  Tensor norm_across_ranks(const Tensor& x, const ForwardContext& context) const;

  Mamba2Config config_;
};

}  // namespace weft
