#include "weft/model/layers/gated_delta_net.h"

#include <ATen/ops/softplus.h>

namespace weft {

GatedDeltaNet::ConvolutionConfig GatedDeltaNet::convolution() const {
  return {"linear_attn.conv1d",
          {keys(), keys(), values()},
          config_.taps,
          /*has_bias=*/false,
          /*applies_silu=*/true};
}

std::array<std::vector<WeightBuilder::Projection>, 2> GatedDeltaNet::projections() const {
  using Modules = std::vector<WeightBuilder::Projection>;
  const TpSection heads{config_.heads};
  if (config_.is_interleaved) {
    return {
        Modules{
            {"linear_attn.in_proj_qkvz", {keys(), keys(), values(), values()}, config_.key_heads}},
        Modules{{"linear_attn.in_proj_ba", {heads, heads}, config_.key_heads}}};
  }
  return {Modules{{"linear_attn.in_proj_qkv", {keys(), keys(), values()}},
                  {"linear_attn.in_proj_z", {values()}}},
          Modules{{"linear_attn.in_proj_b", {heads}}, {"linear_attn.in_proj_a", {heads}}}};
}

void GatedDeltaNet::declare(WeightBuilder& weights) const {
  for (const auto& modules : projections())
    weights.fused_column_parallel(modules, /*has_bias=*/false);
  declare_convolution(convolution(), weights);
  declare_decay("linear_attn.", config_.heads, weights);
  weights.tensor("linear_attn.norm.weight", TpSection::replicated(config_.value_dim), {}, 1);
  weights.row_parallel("linear_attn.out_proj", values(), /*has_bias=*/false);
}

Tensor GatedDeltaNet::forward(const LinearInput& input, const ForwardContext& context) const {
  const Range heads = context.units_of(values());
  const Shape key_shape{context.units_of(keys()).size(), config_.key_dim};
  const int64_t key_width = key_shape[0] * key_shape[1];
  const int64_t value_width = heads.size() * config_.value_dim;
  const auto [of_heads, of_gates] = projections();
  const auto project = [&](const std::string& name) {
    return context.column_parallel(input, name).squeeze(0);
  };

  const Tensors qkv_z = project(of_heads.front().name)
                            .split_with_sizes({2 * key_width + value_width, value_width}, 1);
  const Tensors qkv = convolve(qkv_z[0], convolution(), context)
                          .split_with_sizes({key_width, key_width, value_width}, 1);
  const Tensors b_a = project(of_gates.front().name)
                          .to(at::kFloat)
                          .split_with_sizes({heads.size(), heads.size()}, 1);
  const Tensor rate = context.weight("linear_attn.A_log").exp().neg();
  const Tensor output =
      scan({.q = qkv[0].unflatten(1, key_shape),
            .k = qkv[1].unflatten(1, key_shape),
            .v = qkv[2].unflatten(1, {heads.size(), config_.value_dim}),
            .log_decay = at::softplus(b_a[1].add(context.weight("linear_attn.dt_bias"))).mul(rate),
            .beta = b_a[0].sigmoid(),
            .is_delta_rule = true,
            .group = keys().group,
            .first_head = heads.begin % keys().group},
           context);
  const Tensor weight =
      context.weight("linear_attn.norm.weight").expand({heads.size(), -1}).contiguous().flatten();
  const GatedNorm norm{
      output.flatten(1),    qkv_z[1], weight, config_.value_dim, context.ops.model().norm_epsilon,
      /*gates_first=*/false};
  return context.row_parallel(gated_norm(norm, context), "linear_attn.out_proj");
}

SublayerCost GatedDeltaNet::cost(const CostContext& context) const {
  const double width = values().largest_part(context.tp);
  const double qkv = 2.0 * keys().largest_part(context.tp) + width;
  const double copies = context.sp > 1 ? 3 : 2;
  return {.kept_bytes =
              context.value_bytes * (copies * qkv + 2 * width) + 16 * width / config_.value_dim,
          .recomputable_bytes = context.value_bytes * width};
}

double GatedDeltaNet::scratch_bytes(const CostContext& context, double tokens) const {
  const int64_t width = values().largest_part(context.tp);
  const double qkv = 2.0 * keys().largest_part(context.tp) + width;
  const HeadSizes heads{width / config_.value_dim, config_.key_heads, config_.key_dim};
  return context.value_bytes * (2 * qkv + 2 * width) * tokens +
         std::max(convolution_bytes(convolution(), context, tokens),
                  scan_bytes(heads, config_.value_dim, /*is_delta_rule=*/true, context, tokens));
}

// For each token: Sᵀk, the outer product, and Sᵀq.
double GatedDeltaNet::sequence_flops(double length, int tp) const {
  return 6.0 * config_.key_dim * values().largest_part(tp) * length;
}

}  // namespace weft
