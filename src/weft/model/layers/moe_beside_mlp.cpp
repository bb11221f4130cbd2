#include "weft/model/layers/moe_beside_mlp.h"

namespace weft {
namespace {

constexpr const char* norm_before_mlp = "pre_feedforward_layernorm";
constexpr const char* norm_after_mlp = "post_feedforward_layernorm_1";
constexpr const char* norm_before_experts = "pre_feedforward_layernorm_2";
constexpr const char* norm_after_experts = "post_feedforward_layernorm_2";
constexpr const char* router_input_scale = "router.scale";
constexpr const char* router_expert_scale = "router.per_expert_scale";

}  // namespace

void MoeBesideMlp::declare(WeightBuilder& weights) const {
  mlp_.declare(weights);
  Moe::declare(weights);
  for (const char* name :
       {norm_before_mlp, norm_after_mlp, norm_before_experts, norm_after_experts})
    weights.norm(name);
  weights.tensor({.name = router_input_scale,
                  .role = Role::tensor,
                  .shape = {weights.model().hidden},
                  .initial_mean = 1});
  weights.tensor({.name = router_expert_scale,
                  .role = Role::tensor,
                  .shape = {router().experts},
                  .initial_mean = 1});
}

Tensor MoeBesideMlp::forward(const LinearInput& input, const ForwardContext& context) const {
  const Tensor& x = input.value;
  const Tensor scale = context.weight(router_input_scale).div(std::sqrt(x.size(2)));
  Routing routing = route(
      router(), LinearInput::saved(context.ops.norm(x).mul(scale).to(x.scalar_type())), context);
  routing.weights = routing.weights.mul(context.weight(router_expert_scale));
  const Tensor dense = mlp_.forward(LinearInput::saved(context.norm(x, norm_before_mlp)), context);
  const Tensor routed =
      run_experts(LinearInput::saved(context.norm(x, norm_before_experts)), routing, context);
  return context.norm(dense, norm_after_mlp).add(context.norm(routed, norm_after_experts));
}

SublayerCost MoeBesideMlp::cost(const CostContext& context) const {
  SublayerCost cost = mlp_.cost(context);
  const SublayerCost of_experts = Moe::cost(context);
  cost.dispatched_values = of_experts.dispatched_values;
  cost.kept_bytes += of_experts.kept_bytes + 6 * context.value_bytes * context.model.hidden +
                     4.0 * router().experts;
  return cost;
}

}  // namespace weft
