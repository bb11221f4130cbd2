#pragma once

#include <deque>

#include "weft/optim/optimizer.h"

namespace weft {

/// Adafactor as the transformers Trainer configures it: the schedule's learning rate, unscaled, and
/// no momentum.
///
/// The state is a mean square for each row and each column of a matrix. It is so small that every
/// rank keeps all of it in one tensor, and a step takes two all-reduces however the weights are
/// sharded. A vector is treated as a matrix of one row, which gives the unfactored rule.
class Adafactor final : public Optimizer {
 public:
  Adafactor(std::vector<Parameter> parameters, const Mesh& mesh, const OptimizerKernels& kernels,
            const OptimizerOptions& options);

  void share_loaded_state() override;

 private:
  /// The rows or the columns of a weight, as ranges of `moments_`.
  struct Side {
    Range all;
    Range owned;
  };

  struct Slot {
    Side rows;
    Side columns;
    Tensor gradient;  ///< this rank's shard
  };

  void apply(const Scalars& scalars) override;
  void update_moments(const Scalars& scalars);
  RowsAndColumns factors_of(const Slot& slot, const Tensor& gradient_scale) const;
  void expose(const std::string& kind, StoredTensor weight, Range moments);
  void sum_over_ranks(const Tensor& tensor) const;

  std::vector<Slot> slots_;
  Tensor moments_;
  /// XLA has no views, so on a pod the exposed state consists of copies of ranges of `moments_`.
  std::vector<std::pair<Range, Tensor>> copies_;
  std::deque<Layout> layouts_;  ///< of the state, as checkpoints stream it
};

}  // namespace weft
