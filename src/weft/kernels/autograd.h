#pragma once

#include <functional>
#include <memory>

#include "weft/kernels/tensor.h"

namespace weft {

/// Maps an operation's output gradients, each contiguous or undefined, to its input gradients. It
/// runs once, and its captures are freed right after.
using Backward = std::function<Tensors(const Tensors& gradients)>;

/// Attaches a custom backward function to `outputs`, which a kernel has computed from `inputs`.
/// Returns aliases of `outputs` that libtorch's autograd differentiates by calling `backward`.
Tensors with_backward(const Tensors& inputs, Tensors outputs, Backward backward);

/// Backpropagates from `output`, accumulating into the gradients of its leaves.
void run_backward(const Tensor& output, const Tensor& gradient);

/// Runs `function` on `inputs`, and returns the gradient of each input that is defined, given that
/// of each output. It may be called during a backward pass.
Tensors gradients_of(const std::function<Tensors(const Tensors&)>& function, Tensors inputs,
                     const Tensors& output_gradients);

/// The autograd graph of one part of a model. Unlike ordinary leaves and outputs, it does not keep
/// the input and output values alive until the backward pass.
class Subgraph {
 public:
  /// Returns aliases of the inputs, with requires_grad set.
  Tensors begin(const Tensors& inputs);

  /// Returns the outputs, detached.
  Tensors end(const Tensors& outputs);

  /// Takes a gradient for each output and returns one for each input, or none if `begin` was not
  /// called.
  Tensors backward(Tensors gradients);

 private:
  /// Holds the output gradients when the backward pass starts, and the input gradients afterwards.
  std::shared_ptr<Tensors> gradients_ = std::make_shared<Tensors>();
  Tensor root_;
};

}  // namespace weft
