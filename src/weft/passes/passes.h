#pragma once

#include "weft/model/decoder.h"

// The loop over blocks. Every rank runs it equally often, on an empty batch if need be, since it
// holds the collectives.

namespace weft {

struct PassOptions {
  int64_t loss_chunk = 512;       ///< changes speed and memory, never the result
  int64_t recomputed_blocks = 0;  ///< the same; so many of the first that train run twice
  LossTerms terms;
  double balance_weight = 0;  ///< each target's loss gains so much of its example's balance loss
};

/// Scores the batch's targets.
TokenScores forward_pass(Decoder& decoder, const Batch& batch, const PassOptions& options);

/// Scores them too, and adds the gradient of Σ token_weights × losses to the parameters'.
/// Those hold the gradients of all ranks only after the pass that `is_last` in its update.
TokenScores forward_backward_pass(Decoder& decoder, const Batch& batch, const Tensor& token_weights,
                                  const PassOptions& options, bool is_last);

/// [targets] each.
struct TokenWeights {
  Tensor of_losses;
  Tensor of_balance;
};

/// Given a function that scores the targets, which costs one more product with the head.
using Weigh = std::function<TokenWeights(const std::function<TokenScores()>& score)>;

/// The same for weights that may depend on the scores.
TokenScores forward_backward_pass(Decoder& decoder, const Batch& batch, const Weigh& weigh,
                                  const PassOptions& options, bool is_last);

}  // namespace weft
