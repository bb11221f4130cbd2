#pragma once

#include "weft/step/passes.h"

namespace weft {

/// Means over all targets, as tensors of no dimensions.
struct Score {
  Tensor loss;
  Tensor cross_entropy;  ///< the loss without its other terms
  Tensor accuracy;
};

/// The next-token objective over the micro-batches of one update or evaluation. Its denominator,
/// the targets of all ranks together, is known from the start, so no mean of means can arise.
class NextTokenLoss {
 public:
  NextTokenLoss(Decoder& decoder, const PassOptions& options, int64_t targets);

  void evaluate(const Batch& batch);

  /// Also adds the batch's share of the gradient, which is complete after the one that `is_last`.
  void differentiate(const Batch& batch, bool is_last);

  /// A collective.
  Score total() const;

 private:
  void add(const TokenScores& scores);

  Decoder& decoder_;
  PassOptions options_;
  double targets_;
  Tensor sums_;
};

}  // namespace weft
