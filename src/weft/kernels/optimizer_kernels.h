#pragma once

#include "weft/kernels/constants.h"
#include "weft/kernels/tensor.h"

// An update works on a piece of a vector or of a matrix. The weight and its full-size moments are
// all float32 or all bfloat16; the gradient and the arithmetic are float32. What changes between
// updates comes as tensors of no dimensions, so that a compiled step stays the same program.

namespace weft {

/// Keys the random bits by which results are rounded up or down to bfloat16, with odds that leave
/// their expectation unchanged. Float32 needs none.
///
/// An element's 32 bits are mix(mix(mix(mix(step) ^ key) ^ row) ^ column). The weight is rounded by
/// the upper 16, the mean by the lower 16, and the variance by the middle 16.
struct StochasticRounding {
  Tensor step;  ///< int64
  uint32_t key = 0;
  int64_t first_row = 0;  ///< where the piece starts in the whole tensor
  int64_t first_column = 0;
};

struct AdamState {
  Tensor weight;
  Tensor gradient;
  Tensor mean;
  Tensor variance;
};

struct AdamStep {
  Tensor step;  ///< from 1
  Tensor learning_rate;
  Tensor gradient_scale;  ///< from clipping; NaN skips the update
  double beta1;
  double beta2;
  double epsilon;
  double weight_decay;
  StochasticRounding rounding;
};

struct LionState {
  Tensor weight;
  Tensor gradient;
  Tensor mean;
};

struct LionStep {
  Tensor learning_rate;
  Tensor gradient_scale;  ///< from clipping; NaN skips the update
  double beta1;
  double beta2;
  double weight_decay;
  StochasticRounding rounding;
};

/// A float32 number for each row of a matrix, and one for each column.
struct RowsAndColumns {
  Tensor rows;
  Tensor columns;
};

struct FactoredStep {
  Tensor learning_rate;
  Tensor direction_scale;  ///< NaN skips the update
  double weight_decay;
  StochasticRounding rounding;
};

/// The part of `Kernels` that updates weights. Each update sets the gradient to zero, skipped or
/// not.
class OptimizerKernels {
 public:
  virtual ~OptimizerKernels() = default;

  /// Where a model that computes with these kernels keeps its tensors.
  virtual at::Device device() const { return at::kCPU; }

  /// The sum of a float32 tensor's squares, as a float64 tensor of no dimensions.
  virtual Tensor sum_of_squares(const Tensor& x) const = 0;

  /// One update of torch.optim.AdamW on the scaled gradient.
  virtual void adamw(const AdamState& state, const AdamStep& step) const = 0;

  /// One update of Lion on the scaled gradient g: the weight decays, and moves by the rate against
  /// the sign of beta1 × mean + (1 - beta1) × g. Then the mean follows g by beta2.
  virtual void lion(const LionState& state, const LionStep& step) const = 0;

  // Adafactor's three passes over a matrix. Between them the ranks add up what they have found.
  // Its direction is the gradient, with each element times its row's and its column's factor.

  /// The sums of (scale × gradient)² in each row and in each column.
  virtual RowsAndColumns row_and_column_squares(const Tensor& gradient,
                                                const Tensor& scale) const = 0;

  /// The sum of the direction's squares, as a float64 tensor of no dimensions.
  virtual Tensor squares_of_direction(const Tensor& gradient,
                                      const RowsAndColumns& factors) const = 0;

  /// The weight decays, and moves by the rate against the scaled direction.
  virtual void descend(const Tensor& weight, const Tensor& gradient, const RowsAndColumns& factors,
                       const FactoredStep& step) const = 0;
};

}  // namespace weft
