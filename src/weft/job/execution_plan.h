#pragma once

#include <cstdint>

#include "weft/base/json.h"

namespace weft {

/// What a GPU leaves in the host's memory: the optimizer's state, or the weights too.
enum class Offload { none, optimizer, all };

/// What `auto` decides. It changes speed and memory, never the maths.
struct ExecutionPlan {
  int64_t micro_batch_tokens = 2048;  ///< the most on a rank, unless one row has more
  int64_t recomputed_blocks = 0;      ///< of the first that train
  int64_t loss_chunk = 512;
  Offload offload = Offload::none;
  /// Keeps the outputs of norms and activations for the backward pass, instead of recomputing them.
  bool keeps_matmul_inputs = false;
  /// Keeps a bfloat16 copy of the weights for the whole optimizer step.
  bool keeps_bfloat16_weights = false;
};

/// What all ranks of a running job must know of its plan.
struct MemoryBudget {
  ExecutionPlan execution;
  int64_t limit = 0;    ///< in bytes, for each rank
  int64_t peak = 0;     ///< as planned
  int64_t state = 0;    ///< the part of that which is weights, gradients and optimizer
  int64_t program = 0;  ///< the part which is no tensor
};

Json budget_to_json(const MemoryBudget& budget);
MemoryBudget budget_from_json(const Json& values);

}  // namespace weft
