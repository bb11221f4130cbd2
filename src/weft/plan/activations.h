#pragma once

#include "weft/model/sublayer.h"
#include "weft/plan/workload.h"

namespace weft {

/// The memory and FLOPs of one pass on one rank, excluding weights and their gradients. It sums the
/// costs that each `Sublayer` reports.
class Activations {
 public:
  Activations(const Workload& work, const WeightTable& table);

  /// The residual stream, which is all that a recomputed block keeps.
  double residual(double tokens) const { return 4 * hidden_ * tokens; }

  /// The bytes that a block keeps for its backward pass.
  double kept(int64_t layer, double tokens, const ExecutionPlan& execution) const;

  /// The bytes that a block reads and writes to recompute the inputs of its linear layers.
  double recomputing_inputs(int64_t layer, double tokens) const;

  /// The temporary memory of a block's backward pass, which is more than its forward pass takes.
  double scratch(double tokens) const;

  /// The head's memory, assuming that every token has a target. All logits are kept only
  /// `for_backward`.
  double head(double tokens, double chunk, bool for_backward) const;

  /// The forward cost of one token, averaged over the blocks.
  struct MeanBlock {
    double linear_flops = 0;
    double sequence_flops = 0;
    double branches = 0;  ///< each ends in an all-reduce along tp
    double ring_values = 0;
    double dispatched_values = 0;
  };
  const MeanBlock& mean_block() const { return mean_block_; }

 private:
  /// What a batch with shared prefixes holds for the tokens that it does not compute.
  double batch_indices(double tokens) const;
  void add_branch(const Branch& branch, const BranchWeights& weights);

  const Workload& work_;
  CostContext context_;
  double hidden_;
  double dora_bytes_ = 0;    ///< per token: the most outputs that DoRA scales in one branch
  double shared_bytes_ = 0;  ///< for each token
  std::set<const Sublayer*> sublayers_;
  std::vector<SublayerCost> blocks_;
  MeanBlock mean_block_;
};

}  // namespace weft
