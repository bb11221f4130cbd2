#include "weft/model/layers/router.h"

#include <ATen/ops/arange.h>

#include "weft/kernels/autograd.h"
#include "weft/model/load_balancing.h"

namespace weft {
namespace {

constexpr const char* choice_bias = ".e_score_correction_bias";

Tensor mask_of(const Tensor& choices, const Tensor& like) {
  // XLA's partitioner aborts on this scatter if it has split the experts.
  if (like.is_xla())
    return choices.unsqueeze(2).eq(at::arange(like.size(1), choices.options())).any(1);
  return like.new_zeros(like.sizes(), at::kBool).scatter_(1, choices, true);
}

Routing top_k(const Tensor& scores, int64_t active) {
  const Tensor choices = std::get<1>(scores.topk(active, 1));
  return {choices, mask_of(choices, scores)};
}

/// A group is rated by its best two experts.
Tensor within_best_groups(const RouterConfig& config, const Tensor& scores) {
  if (config.active_groups == config.groups) return scores;
  const Tensor grouped = scores.unflatten(1, {config.groups, config.experts / config.groups});
  const Tensor ratings = std::get<0>(grouped.topk(2, 2)).sum(2);
  const Tensor is_left_out = top_k(ratings, config.active_groups).chosen.logical_not();
  return grouped.masked_fill(is_left_out.unsqueeze(2), -INFINITY).flatten(1);
}

/// Adds this layer to the load-balancing loss, and that loss's gradient to the probabilities'.
Tensor with_load_balancing(const Tensor& probabilities, const Tensor& chosen,
                           LoadBalancingLoss* loss) {
  if (loss == nullptr) return probabilities;
  loss->add(probabilities.detach(), chosen);
  const auto backward = [loss](const Tensors& gradients) {
    return Tensors{gradients[0].add(loss->gradient())};
  };
  return with_backward({probabilities}, {probabilities.detach()}, backward)[0];
}

}  // namespace

void declare_router(const RouterConfig& config, WeightBuilder& weights) {
  if (!config.is_sigmoid) {
    weights.router(config.name, config.experts, config.has_bias, config.takes_lora);
    return;
  }
  weights.tensor({.name = config.name + ".weight",
                  .role = Role::tensor,
                  .shape = {config.experts, weights.model().hidden},
                  .initial_deviation = weights.model().initial_deviation});
  weights.tensor({config.name + choice_bias, Role::buffer, {config.experts}});
}

Routing route(const RouterConfig& config, const LinearInput& input, const ForwardContext& context) {
  Routing routing;
  Tensor scores;
  if (config.is_sigmoid) {
    scores = input.value.flatten(0, 1)
                 .to(at::kFloat)
                 .mm(context.weight(config.name + ".weight").t())
                 .sigmoid();
    const Tensor biased = scores.detach().add(context.weight(config.name + choice_bias));
    routing = top_k(within_best_groups(config, biased), config.active);
  } else {
    scores = context.replicated(input, config.name).flatten(0, 1).softmax(1, at::kFloat);
    routing = top_k(scores.detach(), config.active);
    scores = with_load_balancing(scores, routing.chosen, context.pass.load_balancing);
  }
  Tensor& weights = routing.weights;
  weights = scores.mul(routing.chosen);
  // Every sigmoid may round to 0.
  if (config.normalizes_top_k) weights = weights.div(weights.sum(1, /*keepdim=*/true).add(1e-20));
  if (config.scale != 1) weights = weights.mul(config.scale);
  return routing;
}

}  // namespace weft
