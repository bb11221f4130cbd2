#include "weft/model/layers/mamba2.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/softplus.h>

namespace weft {
namespace {

/// Multiplies each run of columns by its own number.
Tensor with_multipliers(const Tensor& x, const Shape& widths,
                        const std::vector<double>& multipliers) {
  if (multipliers.empty()) return x;
  Tensors runs;
  for (const int64_t width : widths)
    runs.push_back(x.new_full({width}, multipliers[runs.size()], at::kFloat));
  return x.mul(at::cat(runs)).to(x.scalar_type());
}

}  // namespace

Mamba2::ConvolutionConfig Mamba2::convolution() const {
  return {config_.prefix + "conv1d",
          {inner(), states(), states()},
          config_.taps,
          config_.convolution_bias,
          /*applies_silu=*/true};
}

void Mamba2::declare(WeightBuilder& weights) const {
  const std::string& prefix = config_.prefix;
  weights.column_parallel({prefix + "in_proj"},
                          {inner(), inner(), states(), states(), {config_.heads}},
                          config_.input_bias);
  declare_convolution(convolution(), weights);
  declare_decay(prefix, config_.heads, weights);
  weights.tensor(prefix + "D", {config_.heads}, {}, 1);
  if (config_.norm_groups > 0) weights.tensor(prefix + "norm.weight", inner(), {}, 1);
  weights.row_parallel(prefix + "out_proj", inner(), config_.output_bias,
                       config_.output_takes_lora);
}

/// Plain ATen, for groups whose heads lie on several tp ranks.
Tensor Mamba2::norm_across_ranks(const Tensor& x, const ForwardContext& context) const {
  const Range heads = context.units_of(inner());
  const int64_t group = config_.heads / config_.norm_groups;
  const Tensor groups =
      at::arange(heads.begin, heads.end, x.options().dtype(at::kLong)).div(group, "floor");
  const Tensor by_head = x.unflatten(1, {heads.size(), config_.head_dim});
  const Tensor squares = context.ops.sum_along_tp(
      x.new_zeros({x.size(0), config_.norm_groups}).index_add(1, groups, by_head.square().sum(2)));
  const Tensor factors =
      squares.div(group * config_.head_dim).add(context.ops.model().norm_epsilon).rsqrt();
  return by_head.mul(factors.index_select(1, groups).unsqueeze(2))
      .flatten(1)
      .mul(context.weight(config_.prefix + "norm.weight"));
}

LinearInput Mamba2::gate(const Tensor& y, const Tensor& z, const ForwardContext& context) const {
  if (config_.norm_groups == 0)
    return context.ops.activate(at::cat({z, y}, 1).unsqueeze(0), Activation::silu, /*gated=*/true);
  if (has_whole_norm_groups(context.ops.mesh().size(Axis::tp))) {
    return gated_norm(
        {y, z, context.weight(config_.prefix + "norm.weight"), inner().size() / config_.norm_groups,
         context.ops.model().norm_epsilon, config_.gates_before_norm},
        context);
  }
  const Tensor gates = at::silu(z.to(at::kFloat));
  const Tensor result = config_.gates_before_norm
                            ? norm_across_ranks(gates.mul(y), context)
                            : norm_across_ranks(y.to(at::kFloat), context).mul(gates);
  return LinearInput::saved(result.to(y.scalar_type()).unsqueeze(0));
}

Tensor Mamba2::forward(const LinearInput& input, const ForwardContext& context) const {
  const std::string& prefix = config_.prefix;
  const Range heads = context.units_of(inner());
  const Shape state_shape{context.units_of(states()).size(), config_.state_dim};
  const int64_t width = heads.size() * config_.head_dim;
  const int64_t state_width = state_shape[0] * state_shape[1];

  const Tensor projected = context.column_parallel(input, prefix + "in_proj").squeeze(0);
  const Tensors z_xbc_dt =
      with_multipliers(projected, {width, width, state_width, state_width, heads.size()},
                       config_.multipliers)
          .split_with_sizes({width, width + 2 * state_width, heads.size()}, 1);
  const Tensors x_b_c = convolve(z_xbc_dt[1], convolution(), context)
                            .split_with_sizes({width, state_width, state_width}, 1);
  const Tensor x = x_b_c[0].unflatten(1, {heads.size(), config_.head_dim});
  const Tensor step = at::softplus(z_xbc_dt[2].add(context.weight(prefix + "dt_bias")))
                          .clamp(config_.step_limits.first, config_.step_limits.second);
  const Tensor y = scan({.q = x_b_c[2].unflatten(1, state_shape),
                         .k = x_b_c[1].unflatten(1, state_shape),
                         .v = x,
                         .log_decay = step.mul(context.weight(prefix + "A_log").exp().neg()),
                         .beta = step,
                         .group = states().group,
                         .first_head = heads.begin % states().group},
                        context);
  // One value for each column lets the multiplication run over whole rows.
  const Tensor skip = context.weight(prefix + "D")
                          .unsqueeze(1)
                          .expand({-1, config_.head_dim})
                          .flatten()
                          .to(x.scalar_type());
  return context.row_parallel(gate(y.flatten(1).addcmul(x_b_c[0], skip), z_xbc_dt[0], context),
                              prefix + "out_proj");
}

SublayerCost Mamba2::cost(const CostContext& context) const {
  const double width = inner().largest_part(context.tp);
  const double xbc = width + 2.0 * states().largest_part(context.tp);
  const double copies = context.sp > 1 ? 3 : 2;
  const double kept =
      context.value_bytes * (copies * xbc + 2 * width) + 20 * width / config_.head_dim;
  if (config_.norm_groups > 0 && !has_whole_norm_groups(context.tp))
    return {.kept_bytes = kept + (16 + context.value_bytes) * width};
  return {.kept_bytes = kept + (config_.norm_groups == 0 ? context.value_bytes * width : 0),
          .recomputable_bytes = context.value_bytes * width};
}

double Mamba2::scratch_bytes(const CostContext& context, double tokens) const {
  const int64_t width = inner().largest_part(context.tp);
  const double xbc = width + 2.0 * states().largest_part(context.tp);
  const HeadSizes heads{width / config_.head_dim, config_.groups, config_.state_dim};
  return context.value_bytes * (2 * xbc + 3 * width) * tokens +
         std::max(convolution_bytes(convolution(), context, tokens),
                  scan_bytes(heads, config_.head_dim, /*is_delta_rule=*/false, context, tokens));
}

// For each token: the outer product, and S · C.
double Mamba2::sequence_flops(double length, int tp) const {
  return 4.0 * config_.state_dim * inner().largest_part(tp) * length;
}

}  // namespace weft
