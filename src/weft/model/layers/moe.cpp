#include "weft/model/layers/moe.h"

#include "weft/kernels/autograd.h"
#include "weft/model/layers/experts.h"
#include "weft/model/load_balancing.h"

namespace weft {
namespace {

Tensor row_sums(const Tensor& x) { return x.sum(1, /*keepdim=*/true); }

/// One forward pass through the router and the experts, and what its backward pass needs. x is
/// [tokens, hidden].
class MoePass {
 public:
  MoePass(const MoeConfig& config, const std::vector<Mlp>& experts, const ForwardContext& context)
      : config_(config),
        mesh_(context.ops.mesh()),
        load_balancing_(context.pass.load_balancing),
        router_(context.linear(config.router)),
        experts_(make_experts(experts, context)) {}

  bool is_frozen() const { return router_.is_frozen() && experts_->is_frozen(); }

  Tensor forward(const Tensor& x) {
    route(x);
    return mesh_.sum(experts_->forward(x, routing_), Axis::tp)();
  }

  Tensor backward(const Tensor& gradient, const Tensor& x) const {
    const Experts::Gradients own = experts_->backward(gradient, x, routing_);
    const Tensor logits =
        logits_gradient(mesh_.sum(own.routing_weights, Axis::tp)()).to(x.scalar_type());
    const auto all_rows = [&] { return x; };
    router_.add_gradients(logits, all_rows);
    return mesh_.sum(own.x, Axis::tp)().add_(router_.backward(logits, all_rows));
  }

 private:
  void route(const Tensor& x) {
    auto& [choices, chosen, weights] = routing_;
    probabilities_ = router_.forward(x).softmax(1, at::kFloat);
    choices = std::get<1>(probabilities_.topk(config_.active, 1));
    chosen = x.new_zeros(probabilities_.sizes(), at::kBool).scatter_(1, choices, true);
    weights = probabilities_.mul(chosen);
    if (config_.normalizes_top_k) weights.div_(row_sums(weights));
    if (load_balancing_ != nullptr) load_balancing_->add(probabilities_, chosen);
  }

  Tensor logits_gradient(const Tensor& weights_gradient) const {
    // The routing weights are a softmax too: of the chosen logits, or of all.
    const Tensor& softmax = config_.normalizes_top_k ? routing_.weights : probabilities_;
    Tensor gradient = weights_gradient.mul(routing_.weights);
    gradient.sub_(softmax.mul(row_sums(gradient)));
    if (load_balancing_ == nullptr) return gradient;
    const Tensor balancing = load_balancing_->gradient().mul(probabilities_);
    return gradient.add_(balancing).sub_(probabilities_.mul(row_sums(balancing)));
  }

  const MoeConfig& config_;
  const Mesh& mesh_;
  LoadBalancingLoss* load_balancing_;
  Linear router_;
  std::unique_ptr<Experts> experts_;
  Tensor probabilities_;  ///< [tokens, experts]
  Routing routing_;
};

}  // namespace

Moe::Moe(MoeConfig config) : config_(std::move(config)) {
  for (int64_t index = 0; index < config_.experts; ++index) {
    const std::string prefix = fmt::format("{}.{}.", config_.prefix, index);
    MlpConfig expert = config_.expert;
    for (std::string& name : expert.input) name.insert(0, prefix);
    expert.output.insert(0, prefix);
    experts_.emplace_back(std::move(expert));
  }
}

void Moe::declare(WeightBuilder& weights) const {
  weights.router(config_.router, config_.experts);
  weights.experts(config_.experts, [&](int64_t expert) { experts_[expert].declare(weights); });
}

Tensor Moe::forward(const LinearInput& input, const ForwardContext& context) const {
  const auto pass = std::make_shared<MoePass>(config_, experts_, context);
  const Tensor output = pass->forward(input.value.detach().flatten(0, 1));
  const auto backward = [pass, again = input.again](const Tensors& gradients) {
    return Tensors{
        pass->backward(gradients[0].flatten(0, 1), again().flatten(0, 1)).view_as(gradients[0])};
  };
  return with_backward({autograd_input(input.value, !pass->is_frozen(), context.pass)},
                       {output.view(input.value.sizes())}, backward)[0];
}

SublayerCost Moe::cost(const CostContext& context) const {
  // With XLA's static shapes, every expert computes every token.
  const double active = context.is_tpu() ? config_.experts : config_.active;
  const double routing_bytes = 9.0 * config_.experts + 28 * active;
  return {.kept_bytes = active * experts_.front().cost(context).kept_bytes + routing_bytes};
}

double Moe::scratch_bytes(const CostContext& context, double tokens) const {
  const Mlp& expert = experts_.front();
  // Without stacking, one expert may get every token.
  if (context.is_tpu() || context.has_nf4_weights) return expert.scratch_bytes(context, tokens);
  // On a GPU, the weights' gradient is first computed in the compute dtype.
  const double of_weights =
      context.is_gpu() && !context.model.adapter.exists()
          ? expert.cost(context).kept_bytes * context.model.hidden * config_.experts
          : 0;
  const double gathered_rows =
      context.is_gpu() ? context.value_bytes * context.model.hidden * tokens : 0;
  return config_.active * (expert.scratch_bytes(context, tokens) + gathered_rows) + of_weights;
}

}  // namespace weft
