#pragma once

#include <optional>

#include "weft/kernels/tensor.h"

// The output head's passes over one block of logits: [vocab rows, tokens], float32. They run on the
// calling thread. Each pointer is to an array with one number per token.

namespace weft {

struct BlockSummary {
  float* maxima;
  float* sums;    ///< of e^(logit - maximum)
  float* totals;  ///< of the logits, accumulated; null if not needed
};

/// A logit's gradient is (factor × e^(logit - maximum) + offset) × the soft cap's derivative.
struct BlockSlopes {
  float* maxima;
  float* factors;
  float* offsets;
};

void cap_logits(const Tensor& block, double cap);

/// Overwrites the block with e^(logit - maximum), unless `capped`: the soft cap's derivative needs
/// the logits themselves.
void summarize_logits(const Tensor& block, bool capped, const BlockSummary& summary);

/// Turns the block that `summarize_logits` left into the gradient of the uncapped logits.
void differentiate_logits(const Tensor& block, std::optional<double> cap,
                          const BlockSlopes& slopes);

}  // namespace weft
