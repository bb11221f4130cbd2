#pragma once

#include "weft/kernels/tensor.h"

namespace weft {

/// Four float32 tensors of one shape.
struct AdamState {
  Tensor weight;
  Tensor gradient;
  Tensor mean;
  Tensor variance;
};

/// What changes between updates comes as float32 tensors of no dimensions, so that a compiled
/// step stays the same program.
struct AdamStep {
  Tensor step;  ///< from 1
  Tensor learning_rate;
  Tensor gradient_scale;  ///< from clipping; NaN skips the update
  double beta1;
  double beta2;
  double epsilon;
  double weight_decay;
};

/// The part of `Kernels` that updates weights.
class OptimizerKernels {
 public:
  virtual ~OptimizerKernels() = default;

  /// The sum of a float32 tensor's squares, as a float64 tensor of no dimensions.
  virtual Tensor sum_of_squares(const Tensor& x) const = 0;

  /// One update of torch.optim.AdamW on the scaled gradient. Sets the gradient to zero.
  virtual void adamw(const AdamState& state, const AdamStep& step) const = 0;
};

}  // namespace weft
