#pragma once

#include <span>

#include "weft/generate/request.h"
#include "weft/model/decoder.h"

namespace weft {

/// The sample that a row of logits belongs to.
struct Draw {
  const Request* request;
  int64_t sample;
  std::span<const int32_t> text;  ///< the prompt and the tokens so far
};

/// Collective along tp. Draws a token below `usable` for each row, on the device. The result is on
/// the host.
SampledTokens draw_tokens(const Decoder& decoder, const Tensor& logits, std::span<const Draw> draws,
                          int64_t usable);

/// The scores of one token for each row of `logits`, with `top` of the likeliest below `usable`.
std::vector<ModelLogProbs> score_tokens(const Tensor& logits, std::span<const int32_t> tokens,
                                        int64_t top, int64_t usable);

/// The same for the tokens that were drawn. Those of a request that does not ask stay empty.
std::vector<ModelLogProbs> score_draws(const Tensor& logits, std::span<const Draw> draws,
                                       const Tensor& tokens, int64_t usable);

}  // namespace weft
