#pragma once

#include <span>

#include "weft/passes/passes.h"

namespace weft {

/// Means over a step or an evaluation, as scalar tensors.
struct Score {
  Tensor loss;
  /// Without other loss terms; of a pair, the chosen answer's only. A loss may lack these two.
  Tensor cross_entropy;
  Tensor accuracy;
  std::vector<std::pair<const char*, Tensor>> extra;  ///< further metrics, by name
};

/// A loss over the micro-batches of one step or evaluation. The denominator over all ranks is known
/// from the start, so the result is never a mean of means.
class Objective {
 public:
  Objective() = default;
  virtual ~Objective() = default;
  Objective(const Objective&) = delete;
  Objective& operator=(const Objective&) = delete;

  /// `examples` are the dataset indices of the batch's examples.
  virtual void evaluate(const Batch& batch, std::span<const int64_t> examples) = 0;

  /// Like `evaluate`, and accumulates the gradient, which is complete after the call with
  /// `is_last`.
  virtual void differentiate(const Batch& batch, std::span<const int64_t> examples,
                             bool is_last) = 0;

  /// This rank's sums so far, as a vector.
  virtual Tensor sums() const = 0;

  /// `of_all_ranks` is the `Mesh::stack` of `sums`. It may be collective.
  virtual Score total(const Tensor& of_all_ranks) const = 0;
};

}  // namespace weft
