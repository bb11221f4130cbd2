#include "weft/model/layers/moe.h"

#include "weft/kernels/autograd.h"
#include "weft/model/layers/expert_parallel.h"

namespace weft {

Moe::Moe(MoeConfig config) : config_(std::move(config)) {
  for (int64_t index = 0; index < router().experts; ++index) {
    const std::string prefix = fmt::format("{}.{}.", config_.prefix, index);
    MlpConfig expert = config_.expert;
    for (std::string& name : expert.input) name.insert(0, prefix);
    expert.output.insert(0, prefix);
    experts_.emplace_back(std::move(expert));
  }
}

void Moe::declare(WeightBuilder& weights) const {
  const int64_t count = router().experts;
  const int64_t hidden = weights.model().hidden;
  declare_router(router(), weights);
  weights.experts(count, config_.storage,
                  [&](int64_t expert) { experts_[expert].declare(weights); });
  if (config_.has_biases) {
    const TpSection pairs{config_.expert.width, 2};
    weights.tensor({bias_name(0), Role::bias, {count, pairs.size()}, TpSplit{1, {pairs}}});
    weights.tensor({bias_name(1), Role::bias, {count, hidden}});
  }
  if (const int64_t latent = config_.storage.hidden; latent > 0) {
    weights.replicated(config_.to_latent, hidden, latent, /*has_bias=*/false);
    weights.replicated(config_.from_latent, latent, hidden, /*has_bias=*/false);
  }
}

Tensor Moe::run_experts(const LinearInput& input, const Routing& routing,
                        const ForwardContext& context) const {
  const Mesh* mesh = &context.ops.mesh();
  const std::shared_ptr<Experts> experts =
      mesh->size(Axis::ep) > 1 ? make_parallel_experts(experts_, context)
                               : make_experts(experts_, {0, router().experts}, context);
  const Routing fixed{routing.choices, routing.chosen, routing.weights.detach()};
  Tensors inputs{autograd_input(input.value, !experts->is_frozen(), context.pass), routing.weights};
  if (config_.has_biases) inputs.push_back(context.weight(bias_name(0)));

  const Tensor share = experts->forward(input.value.detach().flatten(0, 1), fixed,
                                        config_.has_biases ? inputs[2].detach() : Tensor());
  const auto backward = [experts, mesh, fixed, again = input.again](const Tensors& gradients) {
    const Experts::Gradients own =
        experts->backward(gradients[0].flatten(0, 1), again().flatten(0, 1), fixed);
    Tensors sums{mesh->sum(own.x, Axis::tp)().view_as(gradients[0]),
                 mesh->sum(own.routing_weights, Axis::tp)()};
    if (own.bias.defined()) sums.push_back(own.bias);
    return sums;
  };
  Tensor output =
      with_backward(inputs, {mesh->sum(share, Axis::tp)().view(input.value.sizes())}, backward)[0];
  if (!config_.has_biases) return output;
  return output.add(routing.weights.mm(context.weight(bias_name(1))).view_as(output))
      .to(output.scalar_type());
}

Tensor Moe::forward(const LinearInput& input, const ForwardContext& context) const {
  const Routing routing = route(router(), input, context);
  if (config_.storage.hidden == 0) return run_experts(input, routing, context);
  const LinearInput latent = LinearInput::saved(context.replicated(input, config_.to_latent));
  return context.replicated(LinearInput::saved(run_experts(latent, routing, context)),
                            config_.from_latent);
}

double Moe::rows_per_token(const CostContext& context) const {
  // How far above its even share a rank's load is assumed to go.
  constexpr double imbalance = 1.5;
  const int64_t own = divide_up(router().experts, context.ep);
  const double even = static_cast<double>(router().active * own) / router().experts;
  return context.ep * std::min<double>(imbalance * even, std::min<int64_t>(router().active, own));
}

SublayerCost Moe::cost(const CostContext& context) const {
  // With XLA's static shapes, every expert computes every token.
  const double active = context.is_tpu() ? router().experts : rows_per_token(context);
  const double routing_bytes =
      (router().normalizes_top_k ? 13.0 : 9.0) * router().experts + 28 * active +
      (router().is_sigmoid && context.value_bytes < 4 ? 4 * context.model.hidden : 0);
  SublayerCost cost{.kept_bytes = active * experts_.front().cost(context).kept_bytes +
                                  routing_bytes + 2 * context.value_bytes * config_.storage.hidden};
  if (context.ep == 1) return cost;
  // The rows that arrived, and their routing.
  cost.kept_bytes += active * (context.value_bytes * width(context) +
                               5.0 * divide_up(router().experts, context.ep) + 36);
  cost.dispatched_values = router().active * width(context);
  return cost;
}

double Moe::scratch_bytes(const CostContext& context, double tokens) const {
  const Mlp& expert = experts_.front();
  const double rows = rows_per_token(context);
  const double in_transit =
      context.ep > 1 ? context.value_bytes * width(context) * tokens * (router().active + 2 * rows)
                     : 0;
  // Without stacking, one expert may get every token.
  if (context.is_tpu() || context.has_quantized_weights)
    return expert.scratch_bytes(context, context.ep * tokens) + 2 * in_transit;
  // On a GPU, the weights' gradient is first computed in the compute dtype.
  const double of_weights = context.is_gpu() && !context.model.adapter.exists()
                                ? expert.cost(context).kept_bytes * context.model.hidden *
                                      divide_up(router().experts, context.ep)
                                : 0;
  const double gathered_rows =
      context.is_gpu() ? context.value_bytes * context.model.hidden * tokens : 0;
  return rows * (expert.scratch_bytes(context, tokens) + gathered_rows) + of_weights + in_transit;
}

}  // namespace weft
