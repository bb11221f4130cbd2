#pragma once

#include "weft/model/layers/ring_attention.h"
#include "weft/model/layers/self_attention.h"

namespace weft {

/// Attention in generation: adds the keys and values of `fused` to the cache, and attends to each
/// sequence's tokens so far. The mask's keys are filled in from the pass.
AttentionResult attend_with_cache(const RingAttention& attention, const Tensor& fused,
                                  AttentionMask mask, const AttentionConfig& config,
                                  const ForwardContext& context);

}  // namespace weft
