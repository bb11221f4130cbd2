#pragma once

#include <span>

#include "weft/passes/passes.h"

namespace weft {

/// Means over an update or an evaluation, as tensors of no dimensions.
struct Score {
  Tensor loss;
  Tensor cross_entropy;  ///< of the targets that are to be learnt, with no other term
  Tensor accuracy;
  std::vector<std::pair<const char*, Tensor>> extra;  ///< by their names in the metrics
};

/// A loss over the micro-batches of one update or evaluation. Its denominator, for all ranks
/// together, is known from the start, so no mean of means can arise.
class Objective {
 public:
  Objective() = default;
  virtual ~Objective() = default;
  Objective(const Objective&) = delete;
  Objective& operator=(const Objective&) = delete;

  /// `examples` are the batch's, by their indices in the data.
  virtual void evaluate(const Batch& batch, std::span<const int64_t> examples) = 0;

  /// Also adds the batch's share of the gradient, which is complete after the one that `is_last`.
  virtual void differentiate(const Batch& batch, std::span<const int64_t> examples,
                             bool is_last) = 0;

  /// A collective.
  virtual Score total() const = 0;
};

}  // namespace weft
