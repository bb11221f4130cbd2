#pragma once

#include "weft/model/decoder.h"

// The loop over blocks. It contains collectives, so every rank must run it equally often, on an
// empty batch if necessary.

namespace weft {

struct PassOptions {
  int64_t loss_chunk = 512;       ///< changes speed and memory, never the result
  int64_t recomputed_blocks = 0;  ///< likewise; recomputes the first n blocks that train
  LossTerms terms;
  double load_balancing_weight = 0;  ///< that loss is added to each target's
  double temperature = 1;            ///< divides the logits
};

/// Scores the batch's targets.
TokenScores forward_pass(Decoder& decoder, const Batch& batch, const PassOptions& options);

/// Scores the targets, and adds the gradient of Σ token_weights × losses to the parameters'
/// gradients. These include all ranks only after the step's last pass, which has `is_last`.
TokenScores forward_backward_pass(Decoder& decoder, const Batch& batch, const Tensor& token_weights,
                                  const PassOptions& options, bool is_last);

/// [targets] each.
struct TokenWeights {
  Tensor of_losses;
  Tensor of_load_balancing;
};

/// Computes the token weights. Calling `score` costs one more matmul with the head.
using Weigh = std::function<TokenWeights(const std::function<TokenScores()>& score)>;

/// The same for weights that may depend on the scores.
TokenScores forward_backward_pass(Decoder& decoder, const Batch& batch, const Weigh& weigh,
                                  const PassOptions& options, bool is_last);

// The same passes with any head. It gets the final hidden states, [head rows, hidden], while the
// head's weights are gathered. Both return each target's load-balancing loss, or nothing if it is
// off.

Tensor forward_with_head(Decoder& decoder, const Batch& batch, const PassOptions& options,
                         const std::function<void(const Tensor& hidden)>& head);

struct HeadBackward {
  Tensor hidden_gradient;         ///< summed along tp
  Tensor load_balancing_weights;  ///< [targets]
};

Tensor forward_backward_with_head(Decoder& decoder, const Batch& batch, const PassOptions& options,
                                  bool is_last,
                                  const std::function<HeadBackward(const Tensor& hidden)>& head);

/// Sums values for each target, [targets, ...], into the rows that went through the head.
Tensor of_each_head_row(const Batch& batch, const Tensor& values);

}  // namespace weft
