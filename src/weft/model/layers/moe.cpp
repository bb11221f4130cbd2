#include "weft/model/layers/moe.h"

#include "weft/kernels/autograd.h"
#include "weft/model/load_balancing.h"

namespace weft {
namespace {

Tensor row_sums(const Tensor& x) { return x.sum(1, /*keepdim=*/true); }

bool is_idle(const Tensor& tokens) { return tokens.defined() && tokens.numel() == 0; }

void add_at(const Tensor& sums, const Tensor& tokens, const Tensor& values) {
  tokens.defined() ? sums.index_add_(0, tokens, values) : sums.add_(values);
}

/// One forward pass through the experts, and what its backward pass needs. x is [tokens, hidden].
class MoePass {
 public:
  MoePass(const MoeConfig& config, const std::vector<Mlp>& experts, const ForwardContext& context)
      : config_(config),
        mesh_(context.ops.mesh()),
        kernels_(context.ops.kernels()),
        load_balancing_(context.pass.load_balancing),
        router_(context.linear(config.router)) {
    for (const Mlp& mlp : experts) {
      experts_.push_back(
          {context.linear(mlp.config().input.front()), context.linear(mlp.config().output)});
    }
  }

  bool is_frozen() const {
    return router_.is_frozen() && std::ranges::all_of(experts_, [](const Expert& expert) {
             return expert.input.is_frozen() && expert.output.is_frozen();
           });
  }

  Tensor forward(const Tensor& x) {
    const Tensors tokens_of = route(x);
    const Tensor sum = x.new_zeros(x.sizes(), at::kFloat);
    for (size_t index = 0; index < experts_.size(); ++index) {
      auto& [input, output, tokens, gate_up] = experts_[index];
      tokens = tokens_of[index];
      if (is_idle(tokens)) continue;
      input = input.for_tokens(tokens);
      output = output.for_tokens(tokens);
      const Tensor weights = weights_of(index);
      gate_up = input.forward(rows_at(x, tokens));
      add_at(sum, tokens, output.forward(activate(gate_up).mul_(weights)).to(at::kFloat));
    }
    return mesh_.sum(sum.to(x.scalar_type()), Axis::tp)();
  }

  Tensor backward(const Tensor& gradient, const Tensor& x) const {
    const DType type = x.scalar_type();
    const Tensor x_gradient = x.new_zeros(x.sizes(), at::kFloat);
    const Tensor weights_gradient = x.new_zeros(weights_.sizes(), at::kFloat);
    for (size_t index = 0; index < experts_.size(); ++index) {
      const Expert& expert = experts_[index];
      if (is_idle(expert.tokens)) continue;
      const Tensor weights = weights_of(index);
      const Tensor upstream = rows_at(gradient, expert.tokens);
      const Tensor active = activate(expert.gate_up);
      const auto weighted = [&] { return active.mul(weights).to(type); };
      const Tensor through = expert.output.backward(upstream, weighted);
      expert.output.add_gradients(upstream, weighted);
      add_at(weights_gradient.select(1, index), expert.tokens,
             through.mul(active).sum(1, false, at::kFloat));

      const Tensor inner = kernels_.activate_backward(
          through.mul_(weights), expert.gate_up, config_.expert.activation, config_.expert.gated);
      const auto own_rows = [&] { return rows_at(x, expert.tokens); };
      expert.input.add_gradients(inner, own_rows);
      add_at(x_gradient, expert.tokens, expert.input.backward(inner, own_rows).to(at::kFloat));
    }
    const Tensor logits = logits_gradient(mesh_.sum(weights_gradient, Axis::tp)()).to(type);
    const auto all_rows = [&] { return x; };
    router_.add_gradients(logits, all_rows);
    return mesh_.sum(x_gradient.to(type), Axis::tp)().add_(router_.backward(logits, all_rows));
  }

 private:
  struct Expert {
    Linear input;
    Linear output;
    Tensor tokens;  ///< as `Kernels::tokens_of_experts` lists them
    Tensor gate_up;
  };

  /// Returns each expert's tokens.
  Tensors route(const Tensor& x) {
    probabilities_ = router_.forward(x).softmax(1, at::kFloat);
    const Tensor best = std::get<1>(probabilities_.topk(config_.active, 1));
    const Tensor chosen = x.new_zeros(probabilities_.sizes(), at::kBool).scatter_(1, best, true);
    weights_ = probabilities_.mul(chosen);
    if (config_.normalizes_top_k) weights_.div_(row_sums(weights_));
    if (load_balancing_ != nullptr) load_balancing_->add(probabilities_, chosen);
    return kernels_.tokens_of_experts(chosen, x.scalar_type());
  }

  Tensor weights_of(size_t expert) const {
    return rows_at(weights_.select(1, expert), experts_[expert].tokens).unsqueeze(1);
  }

  Tensor activate(const Tensor& gate_up) const {
    return kernels_.activate(gate_up, config_.expert.activation, config_.expert.gated);
  }

  Tensor logits_gradient(const Tensor& weights_gradient) const {
    // The routing weights are a softmax too: of the chosen logits, or of all.
    const Tensor& softmax = config_.normalizes_top_k ? weights_ : probabilities_;
    Tensor gradient = weights_gradient.mul(weights_);
    gradient.sub_(softmax.mul(row_sums(gradient)));
    if (load_balancing_ == nullptr) return gradient;
    const Tensor balancing = load_balancing_->gradient().mul(probabilities_);
    return gradient.add_(balancing).sub_(probabilities_.mul(row_sums(balancing)));
  }

  const MoeConfig& config_;
  const Mesh& mesh_;
  const Kernels& kernels_;
  LoadBalancingLoss* load_balancing_;
  Linear router_;
  std::vector<Expert> experts_;
  // [tokens, experts] each.
  Tensor probabilities_;
  Tensor weights_;  ///< the routing weights; 0 for experts that are not chosen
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
  weights.experts([&] {
    for (const Mlp& expert : experts_) expert.declare(weights);
  });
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
  const double routing_bytes = 9.0 * config_.experts + 8 * active;
  return {.kept_bytes = active * experts_.front().cost(context).kept_bytes + routing_bytes};
}

// One expert may get every token.
double Moe::scratch_bytes(const CostContext& context, double tokens) const {
  return experts_.front().scratch_bytes(context, tokens);
}

}  // namespace weft
