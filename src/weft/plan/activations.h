#pragma once

#include "weft/model/sharing.h"
#include "weft/model/weight_table.h"
#include "weft/plan/workload.h"

namespace weft {

/// The bytes that a pass holds on a rank, beside weights and their gradients, with so many tokens.
class Activations {
 public:
  Activations(const Workload& work, const WeightTable& table);

  /// The residual stream, which is all that a recomputed block keeps.
  double residual(double tokens) const { return 4 * hidden_ * tokens; }

  /// What a block keeps for its backward pass.
  double kept(int64_t layer, double tokens, const ExecutionPlan& execution) const;

  /// What a block reads and writes to compute its matmuls' inputs again.
  double recomputing_inputs(int64_t layer, double tokens) const;

  /// What comes and goes in a block's backward pass, which is more than in its forward pass.
  double passing(double tokens) const;

  /// What the head holds, if every token has a target. Only `for_backward` keeps all logits.
  double head(double tokens, double chunk, bool for_backward) const;

  /// A token's keys and values, in elements.
  double keys_and_values() const { return 2 * keys_; }

 private:
  double attention_scratch(double tokens) const;
  double kept_per_token(const BlockModules& block, const WeightTable& table) const;

  const Workload& work_;
  TpShard share_;
  double size_;  ///< of the compute type
  // Widths on this rank.
  double hidden_;
  double queries_;
  double keys_ = 0;
  double mlp_;
  // For each block and token.
  std::vector<double> kept_per_token_;
  std::vector<double> matmul_inputs_;  ///< the outputs of norms and activations
};

}  // namespace weft
