#pragma once

#include "weft/model/layers/recurrent_layer.h"

namespace weft {

/// LFM2's mixer: out_proj(C × convolution(B × x)), where B, C and x come from in_proj.
class GatedConvolution final : public RecurrentLayer {
 public:
  GatedConvolution(int64_t width, int64_t taps, bool has_bias)
      : channels_{width},
        convolution_{"conv.conv", {channels_}, taps, has_bias, /*applies_silu=*/false} {}

  void declare(WeightBuilder& weights) const override;
  Tensor forward(const LinearInput& input, const ForwardContext& context) const override;
  SublayerCost cost(const CostContext& context) const override;
  double scratch_bytes(const CostContext& context, double tokens) const override;
  CacheSpec cache_spec(const CacheContext& context) const override {
    return convolution_cache(convolution_, context);
  }

 private:
  TpSection channels_;
  ConvolutionConfig convolution_;
};

}  // namespace weft
