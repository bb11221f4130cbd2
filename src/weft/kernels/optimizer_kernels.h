#pragma once

#include "weft/kernels/constants.h"
#include "weft/kernels/tensor.h"

// An update works on a shard of a vector or matrix. The weight and its full-size moments are all
// float32 or all bfloat16; the gradient and the arithmetic are float32. Values that change between
// steps are passed as 0-dim tensors, so that XLA does not recompile the step.

namespace weft {

/// Seeds the random bits that round results up or down to bfloat16 without bias. Unused for
/// float32.
///
/// An element's 32 bits are mix(mix(mix(mix(step) ^ key) ^ row) ^ column); constants.h defines
/// mix(). The weight uses the upper 16 bits, the mean the lower 16, and the variance the middle 16.
struct StochasticRounding {
  Tensor step;  ///< int64
  uint32_t key = 0;
  int64_t first_row = 0;  ///< offset of this shard in the full tensor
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

/// AdamW's state for a shard of a matrix, with the moments in the bytes of `adam8`. Blocks lie
/// within a row, counted from the whole matrix's first column, so a shard may hold only a part of
/// one.
struct Adam8BitState {
  Tensor weight;
  Tensor gradient;
  Tensor mean;
  Tensor variance;
  Tensor absmax;  ///< [rows, blocks in a whole row, 2], float32: the mean's and the variance's
  /// Optional, and shaped like `absmax`: its values after the update, where blocks span shards.
  Tensor next_absmax;
  /// Changes nothing but `next_absmax`, into which it writes the largest of this shard's values.
  bool only_measures = false;
};

struct MomentumStep {
  Tensor gradient_scale;  ///< from clipping; NaN skips the update
  double momentum;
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

/// The optimizer part of `Kernels`. Each update zeroes the gradient, even if the update is skipped.
class OptimizerKernels {
 public:
  virtual ~OptimizerKernels() = default;

  /// The device of the tensors that these kernels work on.
  virtual at::Device device() const { return at::kCPU; }

  /// The sum of a float32 tensor's squares, as a 0-dim float64 tensor.
  virtual Tensor sum_of_squares(const Tensor& x) const = 0;

  /// One update of torch.optim.AdamW on the scaled gradient.
  virtual void adamw(const AdamState& state, const AdamStep& step) const = 0;

  /// `adamw`, after which each moment is rounded to its nearest level. A variance above 0 stays so,
  /// or the next update could be huge.
  virtual void adamw_8bit(const Adam8BitState& state, const AdamStep& step) const = 0;

  /// Muon's first part, on the scaled gradient g. mean = momentum × mean + (1 - momentum) × g. The
  /// gradient is not zeroed, but becomes momentum × mean + (1 - momentum) × g.
  virtual void nesterov(const Tensor& gradient, const Tensor& mean,
                        const MomentumStep& step) const = 0;

  /// One update of Lion on the scaled gradient g. Applies weight decay, and subtracts learning_rate
  /// × sign(beta1 × mean + (1 - beta1) × g). Then mean = beta2 × mean + (1 - beta2) × g.
  virtual void lion(const LionState& state, const LionStep& step) const = 0;

  // Adafactor makes three passes over a matrix, with an all-reduce between one pass and the next.
  // Its "direction" is the gradient with each element scaled by a row factor and a column factor.

  /// The sums of (scale × gradient)² in each row and in each column.
  virtual RowsAndColumns row_and_column_squares(const Tensor& gradient,
                                                const Tensor& scale) const = 0;

  /// The sum of the direction's squares, as a 0-dim float64 tensor.
  virtual Tensor squares_of_direction(const Tensor& gradient,
                                      const RowsAndColumns& factors) const = 0;

  /// Applies weight decay, and subtracts learning_rate × direction_scale × direction.
  virtual void descend(const Tensor& weight, const Tensor& gradient, const RowsAndColumns& factors,
                       const FactoredStep& step) const = 0;
};

}  // namespace weft
