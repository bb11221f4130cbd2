#include "weft/model/experts.h"

#include "weft/kernels/autograd.h"

namespace weft {
namespace {

Tensor row_sums(const Tensor& x) { return x.sum(1, /*keepdim=*/true); }

bool is_idle(const Tensor& tokens) { return tokens.defined() && tokens.numel() == 0; }

void add_at(const Tensor& sums, const Tensor& tokens, const Tensor& values) {
  tokens.defined() ? sums.index_add_(0, tokens, values) : sums.add_(values);
}

}  // namespace

bool ExpertLinears::is_frozen() const {
  return router.is_frozen() && std::ranges::all_of(mlps, [](const Mlp& mlp) {
           return mlp.input.is_frozen() && mlp.output.is_frozen();
         });
}

Experts::Routing Experts::route(const Tensor& x, Linear& router) const {
  const Tensor probabilities = router.forward(x).softmax(1, at::kFloat);
  const Tensor best = std::get<1>(probabilities.topk(model_.moe.active, 1));
  const Tensor chosen = x.new_zeros(probabilities.sizes(), at::kBool).scatter_(1, best, true);
  const Tensor shares = probabilities.mul(chosen);
  if (model_.moe.shares_sum_to_one) shares.div_(row_sums(shares));
  return {probabilities, chosen, shares, kernels_.tokens_of_experts(chosen, x.scalar_type())};
}

Tensor Experts::mix(const LinearInput& input, ExpertLinears linears, const PassContext& context,
                    LoadBalancingLoss* balance) const {
  const Tensor x = input.value.detach().flatten(0, 1);
  const Routing routing = route(x, linears.router);
  if (balance != nullptr) balance->add(routing.probabilities, routing.chosen);

  const Tensor output = x.new_zeros(x.sizes(), at::kFloat);
  Tensors gate_up(linears.mlps.size());
  for (size_t expert = 0; expert < gate_up.size(); ++expert) {
    const Tensor& tokens = routing.tokens[expert];
    if (is_idle(tokens)) continue;
    auto& [first, second] = linears.mlps[expert];
    first = first.for_tokens(tokens);
    second = second.for_tokens(tokens);
    const Tensor shares = rows_at(routing.shares.select(1, expert), tokens).unsqueeze(1);
    gate_up[expert] = first.forward(rows_at(x, tokens));
    const Tensor active = kernels_.activate(gate_up[expert], model_.activation, model_.gated);
    add_at(output, tokens, second.forward(active.mul_(shares)).to(at::kFloat));
  }

  const auto differentiate = [=, this, again = input.again](const Tensors& gradients) {
    return Tensors{backward(gradients[0].flatten(0, 1), again().flatten(0, 1), linears, routing,
                            gate_up, balance)
                       .view_as(gradients[0])};
  };
  const Tensor sum = mesh_.sum(output.to(x.scalar_type()), Axis::tp)();
  return with_backward({autograd_input(input.value, !linears.is_frozen(), context)},
                       {sum.view(input.value.sizes())}, differentiate)[0];
}

Tensor Experts::logits_gradient(const Routing& routing, const Tensor& shares_gradient,
                                const LoadBalancingLoss* balance) const {
  // Shares are a softmax too: of the chosen logits, or of all.
  const Tensor& softmax = model_.moe.shares_sum_to_one ? routing.shares : routing.probabilities;
  Tensor gradient = shares_gradient.mul(routing.shares);
  gradient.sub_(softmax.mul(row_sums(gradient)));
  if (balance == nullptr) return gradient;
  const Tensor balancing = balance->gradient().mul(routing.probabilities);
  return gradient.add_(balancing).sub_(routing.probabilities.mul(row_sums(balancing)));
}

Tensor Experts::backward(const Tensor& gradient, const Tensor& x, const ExpertLinears& linears,
                         const Routing& routing, const Tensors& gate_up,
                         const LoadBalancingLoss* balance) const {
  const DType type = x.scalar_type();
  const Tensor x_gradient = x.new_zeros(x.sizes(), at::kFloat);
  const Tensor shares_gradient = x.new_zeros(routing.shares.sizes(), at::kFloat);
  for (size_t expert = 0; expert < gate_up.size(); ++expert) {
    const Tensor& tokens = routing.tokens[expert];
    if (is_idle(tokens)) continue;
    const auto& [first, second] = linears.mlps[expert];
    const Tensor shares = rows_at(routing.shares.select(1, expert), tokens).unsqueeze(1);
    const Tensor upstream = rows_at(gradient, tokens);
    const Tensor active = kernels_.activate(gate_up[expert], model_.activation, model_.gated);
    const auto weighted = [&] { return active.mul(shares).to(type); };
    const Tensor through = second.backward(upstream, weighted);
    second.add_gradients(upstream, weighted);
    add_at(shares_gradient.select(1, expert), tokens,
           through.mul(active).sum(1, false, at::kFloat));

    const Tensor inner = kernels_.activate_backward(through.mul_(shares), gate_up[expert],
                                                    model_.activation, model_.gated);
    const auto own_rows = [&] { return rows_at(x, tokens); };
    first.add_gradients(inner, own_rows);
    add_at(x_gradient, tokens, first.backward(inner, own_rows).to(at::kFloat));
  }
  const Tensor logits =
      logits_gradient(routing, mesh_.sum(shares_gradient, Axis::tp)(), balance).to(type);
  const auto all_rows = [&] { return x; };
  linears.router.add_gradients(logits, all_rows);
  return mesh_.sum(x_gradient.to(type), Axis::tp)().add_(linears.router.backward(logits, all_rows));
}

}  // namespace weft
