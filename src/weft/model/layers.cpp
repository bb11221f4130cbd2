// Kernels get detached tensors, so that autograd sees only the nodes that are made here.

#include "weft/model/layers.h"

#include <ATen/ops/arange.h>

#include "weft/kernels/autograd.h"

namespace weft {
namespace {

Tensor value_of(const Weight* weight) { return weight != nullptr ? weight->value() : Tensor(); }

Tensor gradient_of(const Weight* weight) {
  return weight != nullptr ? weight->gradient() : Tensor();
}

Tensor as_residual(const Tensor& x) { return x.to(at::kFloat).contiguous(); }

/// Appends the new keys and values, and points `heads` and `mask` at all of them.
void extend(KeyValueCache& cache, Heads& heads, AttentionMask& mask) {
  const int64_t added = heads.k.size(1);
  cache.keys.narrow(1, cache.length, added).copy_(heads.k);
  cache.values.narrow(1, cache.length, added).copy_(heads.v);
  cache.length += added;
  heads.k = cache.keys.narrow(1, 0, cache.length);
  heads.v = cache.values.narrow(1, 0, cache.length);
  const Tensor positions = at::arange(cache.length, at::kLong).unsqueeze(0);
  mask.keys =
      TokenPositions{positions.new_zeros(positions.sizes()), positions}.to(heads.k.device());
}

}  // namespace

Tensor autograd_input(const Tensor& x, bool trains, const PassContext& context) {
  return context.differentiates && trains && !x.requires_grad() ? x.detach().requires_grad_() : x;
}

Tensor Layers::column_parallel(const LinearInput& input, Linear linear,
                               const PassContext& context) const {
  const Tensor output = linear.forward(input.value.detach());
  const auto backward = [this, linear, again = input.again,
                         is_wanted = input.value.requires_grad()](const Tensors& gradients) {
    const Tensor share = linear.backward(gradients[0], again, is_wanted);
    const Pending<Tensor> summed = is_wanted ? mesh_.sum(share, Axis::tp) : [] { return Tensor(); };
    linear.add_gradients(gradients[0], again);
    return Tensors{summed()};
  };
  return with_backward({autograd_input(input.value, !linear.is_frozen(), context)}, {output},
                       backward)[0];
}

Tensor Layers::row_parallel(const LinearInput& input, Linear linear,
                            const PassContext& context) const {
  const Tensor share =
      linear.forward(input.value.detach(), /*adds_bias=*/mesh_.index(Axis::tp) == 0);
  const auto backward = [linear, again = input.again,
                         is_wanted = input.value.requires_grad()](const Tensors& gradients) {
    linear.add_gradients(gradients[0], again);
    return Tensors{linear.backward(gradients[0], again, is_wanted)};
  };
  return with_backward({autograd_input(input.value, !linear.is_frozen(), context)},
                       {mesh_.sum(share, Axis::tp)()}, backward)[0];
}

Norm Layers::norm_of(WeightAndBias module) const {
  Tensor weight = module.weight->value();
  if (model_.norm_offset != 0) weight = weight.add(model_.norm_offset);
  return {model_.norm, model_.norm_epsilon, weight, value_of(module.bias)};
}

Tensor Layers::normalized(const Tensor& x, WeightAndBias module) const {
  return kernels_.add_norm(as_residual(x), {}, norm_of(module), computation_.type).output;
}

Tensor Layers::normalized_backward(const Tensor& gradient, const Tensor& x,
                                   WeightAndBias module) const {
  return kernels_
      .add_norm_backward({.output = gradient.contiguous()}, as_residual(x), norm_of(module),
                         module.weight->gradient(), gradient_of(module.bias), /*has_branch=*/false)
      .stream;
}

LinearInput Layers::linear_input(const Tensor& value, std::function<Tensor()> again) const {
  if (!computation_.keeps_matmul_inputs) return {value, std::move(again)};
  return {value, [kept = value.detach()] { return kept; }};
}

NormResult Layers::add_norm(const Residual& input, WeightAndBias module) const {
  const auto& [residual, branch] = input;
  const NormOutput normed =
      kernels_.add_norm(residual.detach(), branch.defined() ? branch.detach() : branch,
                        norm_of(module), computation_.type);
  const auto backward = [this, module, sum = normed.sum,
                         has_branch = branch.defined()](const Tensors& gradients) {
    return kernels_
        .add_norm_backward({gradients[0], gradients[1]}, sum, norm_of(module),
                           module.weight->gradient(), gradient_of(module.bias), has_branch)
        .tensors();
  };
  const auto again = [this, module, sum = normed.sum] { return normalized(sum, module); };
  const Tensors outputs = with_backward(input.tensors(), {normed.sum, normed.output}, backward);
  return {outputs[0], linear_input(outputs[1], again)};
}

Tensor Layers::norm(const Tensor& branch, WeightAndBias module) const {
  const auto backward = [this, module, x = branch.detach()](const Tensors& gradients) {
    return Tensors{normalized_backward(gradients[0], x, module)};
  };
  return with_backward({branch}, {normalized(branch.detach(), module)}, backward)[0];
}

Tensor Layers::norm_heads(const Tensor& qkv, WeightAndBias query_norm,
                          WeightAndBias key_norm) const {
  const Heads input = attention_.split(attention_.unfuse(qkv.detach()));
  const auto fuse = [this, shape = qkv.sizes().vec()](const Heads& heads) {
    Tensor fused = heads.v.new_empty(shape);
    const Heads parts = attention_.split(attention_.unfuse(fused));
    parts.q.copy_(heads.q);
    parts.k.copy_(heads.k);
    parts.v.copy_(heads.v);
    return fused;
  };
  const auto backward = [=, this](const Tensors& gradients) {
    const auto [q, k, v] = attention_.split(attention_.unfuse(gradients[0]));
    return Tensors{fuse({normalized_backward(q, input.q, query_norm),
                         normalized_backward(k, input.k, key_norm), v})};
  };
  const Tensor output =
      fuse({normalized(input.q, query_norm), normalized(input.k, key_norm), input.v});
  return with_backward({qkv}, {output}, backward)[0];
}

LinearInput Layers::activate(const Tensor& x) const {
  const auto forward = [this, input = x.detach()] {
    return kernels_.activate(input, model_.activation, model_.gated);
  };
  const auto backward = [this, input = x.detach()](const Tensors& gradients) {
    return Tensors{
        kernels_.activate_backward(gradients[0], input, model_.activation, model_.gated)};
  };
  return linear_input(with_backward({x}, {forward()}, backward)[0], forward);
}

void Layers::rotate(const Tensor& fused, const RopeCosSin& rope, bool inverse) const {
  if (!rope.cos.defined()) return;
  const Tensor rotated = attention_.queries_and_keys(fused).narrow(3, 0, 2 * rope.cos.size(2));
  kernels_.rotate(rotated, rope.cos, rope.sin, inverse);
}

LinearInput Layers::attend(const Tensor& qkv, const PassContext& context, int64_t layer,
                           KeyValueCache* cache) const {
  const Tensor fused = attention_.unfuse(qkv.detach());
  const LayerKind& kind = model_.layer_kinds[layer];
  const RopeCosSin rope = context.rope.empty() ? RopeCosSin() : context.rope[kind.rotary];
  rotate(fused, rope, false);
  const int64_t divisor = model_.scale_by_inverse_layer ? layer + 1 : 1;
  AttentionMask mask{.queries = context.shards[mesh_.index(Axis::sp)],
                     .scale = model_.attention_scale / divisor,
                     .window = kind.window,
                     .soft_cap = model_.attention_soft_cap};
  if (cache != nullptr) {
    Heads heads = attention_.split(fused);
    extend(*cache, heads, mask);
    return {attention_.attend(heads, mask).output.flatten(2)};
  }
  const AttentionResult attended = attention_.forward(fused, mask, context.shards);

  const auto backward = [this, fused, rope, ring = context.shards, mask,
                         attended](const Tensors& gradients) {
    const Tensor gradient = attention_.backward(gradients[0].view(attended.output.sizes()), fused,
                                                mask, ring, attended);
    rotate(gradient, rope, true);
    return Tensors{gradient.flatten(2)};
  };
  const auto output = [kept = attended.output.flatten(2)] { return kept; };
  return {with_backward({qkv}, {output()}, backward)[0], output};
}

}  // namespace weft
