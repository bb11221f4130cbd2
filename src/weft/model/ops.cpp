// Kernels get detached tensors, so that autograd sees only the nodes that are made here.

#include "weft/model/ops.h"

#include <ATen/ops/embedding.h>
#include <c10/core/InferenceMode.h>

#include "weft/base/random.h"
#include "weft/kernels/autograd.h"

namespace weft {
namespace {

/// In decoding, preparing a backward pass would take as long as a small layer.
bool is_forward_only() { return c10::InferenceMode::is_enabled(); }

Tensor as_residual(const Tensor& x) { return x.to(at::kFloat).contiguous(); }

/// For a linear whose input gradient needs no all-reduce.
Backward local_backward(const LinearInput& input, const Linear& linear) {
  return [linear, again = input.again,
          is_wanted = input.value.requires_grad()](const Tensors& gradients) {
    linear.add_gradients(gradients[0], again);
    return Tensors{linear.backward(gradients[0], again, is_wanted)};
  };
}

}  // namespace

LinearInput LinearInput::saved(const Tensor& value) {
  if (is_forward_only()) return {value};
  return {value, [kept = value.detach()] { return kept; }};
}

Linear Ops::linear(const Module& module, const PassContext& context) const {
  std::vector<LoraHandles> lora;
  for (const auto& [part, down, up, scale, magnitude] : module.lora) {
    Dropout dropout{model_.adapter.dropout, context.dropout_keys};
    if (dropout.is_on())
      dropout.key = RandomKey(0).fold(weights_[down].parameters().front().stored.name).bits(0);
    lora.push_back({part, &weights_[down], &weights_[up], scale, dropout});
    if (!magnitude) continue;
    lora.back().magnitude = &weights_[*magnitude];
    if (Tensor& norms = weights_[*magnitude].dora_norms(); !norms.defined())
      norms = adapted_row_norms(kernels_, mesh_, weights_[module.weight], lora.back());
  }
  return {kernels_,
          {&weights_[module.weight], module.bias ? &weights_[*module.bias] : nullptr},
          std::move(lora)};
}

Tensor autograd_input(const Tensor& x, bool trains, const PassContext& context) {
  return context.differentiates && trains && !x.requires_grad() ? x.detach().requires_grad_() : x;
}

Tensor Ops::column_parallel(const LinearInput& input, Linear linear,
                            const PassContext& context) const {
  if (is_forward_only()) return linear.forward(input.value);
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

Tensor Ops::row_parallel(const LinearInput& input, Linear linear,
                         const PassContext& context) const {
  const bool adds_bias = mesh_.index(Axis::tp) == 0;
  if (is_forward_only()) return mesh_.sum(linear.forward(input.value, adds_bias), Axis::tp)();
  const Tensor share = linear.forward(input.value.detach(), adds_bias);
  return with_backward({autograd_input(input.value, !linear.is_frozen(), context)},
                       {mesh_.sum(share, Axis::tp)()}, local_backward(input, linear))[0];
}

Tensor Ops::replicated(const LinearInput& input, Linear linear, const PassContext& context) const {
  const Tensor output = linear.forward(input.value.detach());
  return with_backward({autograd_input(input.value, !linear.is_frozen(), context)}, {output},
                       local_backward(input, linear))[0];
}

Tensor Ops::embedding(const Module& module, const PassContext& context) const {
  const Weight* weight = &weights_[module.weight];
  Tensor rows = at::embedding(weight->value(), context.tokens).to(computation_.type);
  if (!context.differentiates || weight->is_frozen()) return rows;
  const auto backward = [weight, tokens = context.tokens,
                         padding = model_.padding_token](const Tensors& gradients) {
    Tensor shares = gradients[0].flatten(0, 1).to(at::kFloat);
    if (padding) shares = shares.masked_fill(tokens.flatten().eq(*padding).unsqueeze(1), 0);
    weight->gradient().index_add_(0, tokens.flatten(), shares);
    return Tensors(1);
  };
  return with_backward({rows.new_empty({0}).requires_grad_()}, {rows}, backward)[0];
}

Norm Ops::norm_of(const Module& module) const {
  Tensor weight = weights_[module.weight].value();
  if (model_.norm_offset != 0) weight = weight.add(model_.norm_offset);
  return {model_.norm, module.epsilon.value_or(model_.norm_epsilon), weight,
          module.bias ? weights_[*module.bias].value() : Tensor()};
}

Tensor Ops::bias_gradient(const Module& module) const {
  return module.bias ? weights_[*module.bias].gradient() : Tensor();
}

Tensor Ops::norm_forward(const Tensor& x, const Norm& norm) const {
  return kernels_.add_norm(as_residual(x), {}, norm, computation_.type).output;
}

LinearInput Ops::linear_input(const Tensor& value, std::function<Tensor()> again) const {
  return computation_.keeps_matmul_inputs ? LinearInput::saved(value)
                                          : LinearInput{value, std::move(again)};
}

NormResult Ops::add_norm(const Residual& input, const Module& module) const {
  const auto& [stream, branch] = input;
  if (is_forward_only()) {
    auto [sum, output] = kernels_.add_norm(stream, branch, norm_of(module), computation_.type);
    return {std::move(sum), {std::move(output)}};
  }
  const NormOutput normed =
      kernels_.add_norm(stream.detach(), branch.defined() ? branch.detach() : branch,
                        norm_of(module), computation_.type);
  const auto backward = [this, module, sum = normed.sum,
                         has_branch = branch.defined()](const Tensors& gradients) {
    return kernels_
        .add_norm_backward({gradients[0], gradients[1]}, sum, norm_of(module),
                           weights_[module.weight].gradient(), bias_gradient(module), has_branch)
        .tensors();
  };
  const auto again = [this, module, sum = normed.sum] {
    return norm_forward(sum, norm_of(module));
  };
  const Tensors outputs = with_backward(input.tensors(), {normed.sum, normed.output}, backward);
  return {outputs[0], linear_input(outputs[1], again)};
}

Tensor Ops::norm(const Tensor& x, const Module& module) const {
  if (is_forward_only()) return norm_forward(x, norm_of(module));
  const auto backward = [this, module, input = x.detach()](const Tensors& gradients) {
    return kernels_
        .add_norm_backward({.output = gradients[0]}, as_residual(input), norm_of(module),
                           weights_[module.weight].gradient(), bias_gradient(module),
                           /*has_branch=*/false)
        .tensors();
  };
  return with_backward({x}, {norm_forward(x.detach(), norm_of(module))}, backward)[0];
}

Tensor Ops::norm(const Tensor& x) const {
  const Norm plain{model_.norm, model_.norm_epsilon, x.new_ones({x.size(-1)}, at::kFloat)};
  const auto backward = [this, plain, input = x.detach()](const Tensors& gradients) {
    return kernels_
        .add_norm_backward({.output = gradients[0]}, as_residual(input), plain, {}, {},
                           /*has_branch=*/false)
        .tensors();
  };
  return with_backward({x}, {norm_forward(x.detach(), plain)}, backward)[0];
}

LinearInput Ops::activate(const Tensor& x, Activation activation, bool gated) const {
  if (is_forward_only()) return {kernels_.activate(x, activation, gated)};
  const auto forward = [=, this, input = x.detach()] {
    return kernels_.activate(input, activation, gated);
  };
  const auto backward = [=, this, input = x.detach()](const Tensors& gradients) {
    return Tensors{kernels_.activate_backward(gradients[0], input, activation, gated)};
  };
  return linear_input(with_backward({x}, {forward()}, backward)[0], forward);
}

Tensor Ops::leaf(const Module& module, const PassContext& context) const {
  const Weight* weight = &weights_[module.weight];
  Tensor value = weight->value();
  if (!context.differentiates || weight->is_frozen()) return value;
  const auto backward = [weight](const Tensors& gradients) {
    if (gradients[0].defined()) weight->gradient().add_(gradients[0]);
    return Tensors(1);
  };
  return with_backward({value.new_empty({0}).requires_grad_()}, {value}, backward)[0];
}

Tensor Ops::sum_along_tp(const Tensor& x) const {
  if (mesh_.size(Axis::tp) == 1) return x;
  const auto all_reduce = [this](const Tensors& own) {
    return Tensors{mesh_.sum(own[0].clone(at::MemoryFormat::Contiguous), Axis::tp)()};
  };
  return with_backward({x}, all_reduce({x.detach()}), all_reduce)[0];
}

Tensor Ops::copy_to_tp(const Tensor& x) const {
  if (mesh_.size(Axis::tp) == 1) return x;
  const auto backward = [this](const Tensors& gradients) {
    return Tensors{sum_along_tp(gradients[0])};
  };
  return with_backward({x}, {x.detach()}, backward)[0];
}

}  // namespace weft
