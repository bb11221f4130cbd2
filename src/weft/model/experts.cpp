#include "weft/model/experts.h"

#include "weft/kernels/autograd.h"

namespace weft {
namespace {

Tensor row_sums(const Tensor& x) { return x.sum(1, /*keepdim=*/true); }

}  // namespace

Experts::Routing Experts::route(const Tensor& x, const Weight& router) const {
  const Tensor probabilities = kernels_.linear(x, router.value(), {}).softmax(1, at::kFloat);
  const Tensor best = std::get<1>(probabilities.topk(model_.mixture.active, 1));
  const Tensor chosen = x.new_zeros(probabilities.sizes(), at::kBool).scatter_(1, best, true);
  const Tensor shares = probabilities.mul(chosen);
  if (model_.mixture.shares_sum_to_one) shares.div_(row_sums(shares));
  return {probabilities, chosen, shares, kernels_.tokens_of_experts(chosen, x.scalar_type())};
}

Tensor Experts::mix(const ProductInput& input, const ExpertHandles& handles,
                    Balance* balance) const {
  const Tensor x = input.value.detach().flatten(0, 1);
  const Routing routing = route(x, *handles.router);
  if (balance != nullptr) balance->add(routing.probabilities, routing.chosen);

  const Tensor output = x.new_zeros(x.sizes(), at::kFloat);
  Tensors widened(handles.mlps.size());
  for (size_t expert = 0; expert < widened.size(); ++expert) {
    const Tensor& tokens = routing.tokens[expert];
    if (tokens.numel() == 0) continue;
    const auto [first, second] = handles.mlps[expert];
    const Tensor shares = routing.shares.select(1, expert).index_select(0, tokens).unsqueeze(1);
    widened[expert] = kernels_.linear(x.index_select(0, tokens), first->value(), {});
    const Tensor active = kernels_.activate(widened[expert], model_.activation, model_.gated);
    output.index_add_(0, tokens, kernels_.linear(active, second->value(), {}).mul(shares));
  }

  const auto differentiate = [=, this, again = input.again](const Tensors& gradients) {
    return Tensors{backward(gradients[0].flatten(0, 1), again().flatten(0, 1), handles, routing,
                            widened, balance)
                       .view_as(gradients[0])};
  };
  const Tensor sum = mesh_.sum(output.to(x.scalar_type()), Axis::tp)();
  return with_backward({input.value}, {sum.view(input.value.sizes())}, differentiate)[0];
}

Tensor Experts::logits_gradient(const Routing& routing, const Tensor& shares_gradient,
                                const Balance* balance) const {
  // Shares are a softmax too: of the chosen logits, or of all.
  const Tensor& softmax = model_.mixture.shares_sum_to_one ? routing.shares : routing.probabilities;
  Tensor gradient = shares_gradient.mul(routing.shares);
  gradient.sub_(softmax.mul(row_sums(gradient)));
  if (balance == nullptr) return gradient;
  const Tensor balancing = balance->gradient().mul(routing.probabilities);
  return gradient.add_(balancing).sub_(routing.probabilities.mul(row_sums(balancing)));
}

Tensor Experts::backward(const Tensor& gradient, const Tensor& x, const ExpertHandles& handles,
                         const Routing& routing, const Tensors& widened,
                         const Balance* balance) const {
  const DType type = x.scalar_type();
  const Tensor x_gradient = x.new_zeros(x.sizes(), at::kFloat);
  const Tensor shares_gradient = x.new_zeros(routing.shares.sizes(), at::kFloat);
  for (size_t expert = 0; expert < widened.size(); ++expert) {
    const Tensor& tokens = routing.tokens[expert];
    if (tokens.numel() == 0) continue;
    const auto [first, second] = handles.mlps[expert];
    const Tensor shares = routing.shares.select(1, expert).index_select(0, tokens).unsqueeze(1);
    const Tensor upstream = gradient.index_select(0, tokens);
    const Tensor active = kernels_.activate(widened[expert], model_.activation, model_.gated);
    const Tensor through = kernels_.linear_backward_input(upstream, second->value());
    shares_gradient.select(1, expert).index_copy_(0, tokens,
                                                  through.mul(active).sum(1, false, at::kFloat));
    kernels_.linear_backward_weight(upstream, active.mul_(shares), second->gradient(), {});

    const Tensor inner = kernels_.activate_backward(through.mul_(shares), widened[expert],
                                                    model_.activation, model_.gated);
    kernels_.linear_backward_weight(inner, x.index_select(0, tokens), first->gradient(), {});
    x_gradient.index_add_(0, tokens,
                          kernels_.linear_backward_input(inner, first->value()).to(at::kFloat));
  }
  const Tensor logits =
      logits_gradient(routing, mesh_.sum(shares_gradient, Axis::tp)(), balance).to(type);
  kernels_.linear_backward_weight(logits, x, handles.router->gradient(), {});
  return mesh_.sum(x_gradient.to(type), Axis::tp)().add_(
      kernels_.linear_backward_input(logits, handles.router->value()));
}

}  // namespace weft
