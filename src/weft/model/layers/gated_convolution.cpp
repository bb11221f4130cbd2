#include "weft/model/layers/gated_convolution.h"

namespace weft {

void GatedConvolution::declare(WeightBuilder& weights) const {
  weights.column_parallel({"conv.in_proj"}, {channels_, channels_, channels_},
                          convolution_.has_bias);
  declare_convolution(convolution_, weights);
  weights.row_parallel("conv.out_proj", channels_, convolution_.has_bias);
}

Tensor GatedConvolution::forward(const LinearInput& input, const ForwardContext& context) const {
  const int64_t width = context.units_of(channels_).size();
  const Tensors b_c_x = context.column_parallel(input, "conv.in_proj")
                            .squeeze(0)
                            .split_with_sizes({width, width, width}, 1);
  const Tensor y = b_c_x[1].mul(convolve(b_c_x[0].mul(b_c_x[2]), convolution_, context));
  return context.row_parallel(LinearInput::saved(y.unsqueeze(0)), "conv.out_proj");
}

SublayerCost GatedConvolution::cost(const CostContext& context) const {
  return {.kept_bytes = 6 * context.value_bytes * channels_.largest_part(context.tp)};
}

double GatedConvolution::scratch_bytes(const CostContext& context, double tokens) const {
  return 6 * context.value_bytes * channels_.largest_part(context.tp) * tokens +
         convolution_bytes(convolution_, context, tokens);
}

}  // namespace weft
