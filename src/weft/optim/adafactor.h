#pragma once

#include <deque>

#include "weft/optim/optimizer.h"

namespace weft {

/// transformers' Adafactor as its Trainer sets it up: the schedule's rate, unscaled, and no
/// momentum.
///
/// Its state is a mean square for each row and each column of a matrix. That is so little that each
/// rank keeps all of it, in one tensor, and an update takes two sums over the mesh however the
/// weights are cut. A vector counts as a matrix of one row, for which the rule is the unfactored
/// one.
class Adafactor final : public Optimizer {
 public:
  Adafactor(std::vector<Parameter> parameters, const Mesh& mesh, const OptimizerKernels& kernels,
            const OptimizerOptions& options);

  void share_loaded_state() override;

 private:
  /// The rows or the columns of a weight, by their places in `moments_`.
  struct Side {
    Range all;
    Range owned;
  };

  struct Slot {
    Side rows;
    Side columns;
    Tensor gradient;  ///< the owned piece
  };

  void apply(const Scalars& scalars) override;
  void update_moments(const Scalars& scalars);
  RowsAndColumns factors_of(const Slot& slot, const Tensor& gradient_scale) const;
  void expose(const std::string& kind, StoredTensor weight, Range moments);
  void sum_over_ranks(const Tensor& tensor) const;

  std::vector<Slot> slots_;
  Tensor moments_;
  /// XLA has no views, so on a pod the state is copies of those places.
  std::vector<std::pair<Range, Tensor>> copies_;
  std::deque<Layout> layouts_;  ///< of the state, as checkpoints stream it
};

}  // namespace weft
