#pragma once

#include <functional>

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

}  // namespace weft
