#pragma once

#include <functional>
#include <memory>

#include "weft/kernels/tensor.h"

namespace weft {

/// Turns the gradients of an operation's outputs, contiguous or absent, into those of its inputs.
/// It runs once, and what it has captured is freed right after.
using Backward = std::function<Tensors(const Tensors& gradients)>;

/// Returns aliases of `outputs`, which a kernel has computed from `inputs`, that libtorch's
/// autograd differentiates by calling `backward`.
Tensors with_backward(const Tensors& inputs, Tensors outputs, Backward backward);

/// Adds to the gradients of the leaves that `output` was computed from.
void run_backward(const Tensor& output, const Tensor& gradient);

/// The autograd graph of one part of a model. Leaves and outputs would keep their values alive
/// until the backward pass, and this does not.
class Subgraph {
 public:
  /// Returns aliases of the inputs that need gradients.
  Tensors begin(const Tensors& inputs);

  /// Returns aliases of the outputs that need none.
  Tensors end(const Tensors& outputs);

  /// Takes a gradient for each output, and returns one for each input; none without `begin`.
  Tensors backward(Tensors gradients);

 private:
  /// Those of the outputs as the backward pass starts, and those of the inputs once it has ended.
  std::shared_ptr<Tensors> gradients_ = std::make_shared<Tensors>();
  Tensor root_;
};

}  // namespace weft
