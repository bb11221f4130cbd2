#pragma once

#include <optional>

#include "weft/kernels/tensor.h"

// The head's passes over one block of logits: [words, tokens], float32. They run on the calling
// thread, and each pointer is to one number a token.

namespace weft {

struct BlockSummary {
  float* maxima;
  float* sums;    ///< of e^(logit - maximum)
  float* totals;  ///< of the logits, added to; null if they are not wanted
};

/// A logit's gradient is (factor × e^(logit - maximum) + offset) × the slope of its cap.
struct BlockSlopes {
  float* maxima;
  float* factors;
  float* offsets;
};

void cap_logits(const Tensor& block, double cap);

/// Leaves e^(logit - maximum) in the block. Capped logits stay, since the cap's slope needs them.
void summarize_logits(const Tensor& block, bool capped, const BlockSummary& summary);

/// Turns what `summarize_logits` left into the gradient of the logits before their cap.
void differentiate_logits(const Tensor& block, std::optional<double> cap,
                          const BlockSlopes& slopes);

}  // namespace weft
