#include "weft/kernels/autograd.h"

#include <algorithm>
#include <utility>

#include <c10/core/AutogradState.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

namespace weft {
namespace {

using torch::autograd::AutogradContext;

struct Closure : torch::CustomClassHolder {
  Backward backward;
};

struct Computed {
  Tensors outputs;
  c10::intrusive_ptr<Closure> closure;
};

/// One node type serves every kernel, because libtorch's custom_function.h is slow to compile.
struct KernelNode : torch::autograd::Function<KernelNode> {
  static Tensors forward(AutogradContext* context, at::TensorList /*inputs*/, Computed* computed) {
    context->set_materialize_grads(false);
    context->saved_data["closure"] = c10::IValue::make_capsule(computed->closure);
    // Put grad_fn on an alias, so that a closure that captures the output makes no reference cycle.
    for (Tensor& output : computed->outputs) output = output.tensor_data();
    return computed->outputs;
  }

  static Tensors backward(AutogradContext* context, Tensors gradients) {
    for (Tensor& gradient : gradients) {
      if (gradient.defined()) gradient = gradient.contiguous();
    }
    const auto closure =
        c10::static_intrusive_pointer_cast<Closure>(context->saved_data["closure"].toCapsule());
    Tensors result = std::exchange(closure->backward, nullptr)(gradients);
    result.emplace_back();  // for the non-tensor argument
    return result;
  }
};

}  // namespace

Tensors with_backward(const Tensors& inputs, Tensors outputs, Backward backward) {
  if (std::ranges::none_of(inputs, [](const Tensor& input) { return input.requires_grad(); })) {
    return outputs;
  }
  Computed computed{std::move(outputs), c10::make_intrusive<Closure>()};
  computed.closure->backward = std::move(backward);
  return KernelNode::apply(at::TensorList(inputs), &computed);
}

void run_backward(const Tensor& output, const Tensor& gradient) {
  // Otherwise a GPU's backward pass would run on a thread unknown to the watchdog and the profiler.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  torch::autograd::backward({output}, {gradient});
}

Tensors gradients_of(const std::function<Tensors(const Tensors&)>& function, Tensors inputs,
                     const Tensors& output_gradients) {
  const c10::AutoGradMode records(true);
  for (Tensor& input : inputs) {
    if (input.defined()) input = input.detach().requires_grad_();
  }
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  torch::autograd::backward(function(inputs), output_gradients);
  for (Tensor& input : inputs) {
    if (input.defined())
      input = input.grad().defined() ? input.grad() : input.detach().new_zeros(input.sizes());
  }
  return inputs;
}

// The graph's leaf and its root are empty tensors. The nodes beside them pass the real gradients
// in and out through `gradients_`.
Tensors Subgraph::begin(const Tensors& inputs) {
  return with_backward({inputs.front().new_empty({0}).requires_grad_()}, inputs,
                       [found = gradients_](const Tensors& gradients) {
                         *found = gradients;
                         return Tensors(1);
                       });
}

Tensors Subgraph::end(const Tensors& outputs) {
  root_ =
      with_backward(outputs, {outputs.front().detach().new_empty({0})},
                    [given = gradients_](const Tensors&) { return std::exchange(*given, {}); })[0];
  Tensors detached;
  for (const Tensor& output : outputs) detached.push_back(output.detach());
  return detached;
}

Tensors Subgraph::backward(Tensors gradients) {
  *gradients_ = std::move(gradients);
  const Tensor root = std::exchange(root_, {});
  run_backward(root, root.detach());
  return std::exchange(*gradients_, {});
}

}  // namespace weft
