#pragma once

#include "weft/kernels/cpu/attention_plan.h"
#include "weft/kernels/cpu/matmul_unit.h"
#include "weft/kernels/cpu/threads.h"

namespace weft {

/// What the shares of one call have in common.
struct AttentionWork {
  MatmulUnit unit;
  Heads heads;
  AttentionMask mask;
  AttentionResult attended;  ///< written by the forward pass, read by the backward pass
  AttentionPlan plan;
};

struct ShareGradients {
  Tensor output;           ///< input: the gradient of the output, shaped like q
  Tensor q;                ///< the share's columns are overwritten
  Tensor keys_and_values;  ///< [2, the share's keys, padded_head_dim], float32; overwritten
};

/// Pads to a whole number of vectors on every instruction set, and to whole tiles for AMX.
inline int64_t padded_head_dim(int64_t head_dim, const MatmulUnit& unit) {
  return round_up(head_dim, unit.amx != nullptr ? 2 * amx_tile : 16);
}

/// These run on the calling thread.
void attend_share(const AttentionWork& work, const AttentionShare& share);
void attend_share_backward(const AttentionWork& work, const AttentionShare& share,
                           const ShareGradients& gradients);

/// Overwrites those keys' gradients of k and v with the sum of all shares' `keys_and_values`.
/// `of_shares` is in the order of the plan's `threads`.
void collect_key_gradients(const AttentionWork& work, const std::vector<Tensors>& of_shares,
                           Range keys, const Heads& gradients);

}  // namespace weft
