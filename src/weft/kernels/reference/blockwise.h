#pragma once

#include "weft/kernels/kernels.h"

// The reference attention on one block of queries and keys at a time, for any device and any mask.
// Its memory is linear in the length.

namespace weft {

struct AttentionBlock {
  int64_t queries = 512;
  int64_t keys = 1024;
};

AttentionResult blockwise_attention(const Heads& heads, const AttentionMask& mask,
                                    AttentionBlock block = {});

void blockwise_attention_backward(const Tensor& gradient, const Heads& heads,
                                  const AttentionMask& mask, const AttentionResult& attended,
                                  const Heads& heads_gradient, AttentionBlock block = {});

/// Merges `part`, the attention over a further block of keys, into `total`, whose output is
/// float32.
void merge(AttentionResult& total, const AttentionResult& part);

}  // namespace weft
