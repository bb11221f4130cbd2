#pragma once

#include <cstdint>

#include "weft/base/json.h"
#include "weft/generate/request.h"

namespace weft {

/// What a GPU job offloads to host memory: nothing, the optimizer state, or the weights too.
enum class Offload { none, optimizer, all };

/// The choices behind the `auto` settings. They affect speed and memory, never the result.
struct ExecutionPlan {
  int64_t micro_batch_tokens = 2048;  ///< the limit per rank, unless one row is longer
  int64_t recomputed_blocks = 0;      ///< counted from the first trainable block
  int64_t loss_chunk = 512;
  Offload offload = Offload::none;
  /// Keeps the outputs of norms and activations for the backward pass, instead of recomputing them.
  bool keeps_matmul_inputs = false;
  /// Keeps a bfloat16 copy of the weights for the whole optimizer step.
  bool keeps_bfloat16_weights = false;
  bool shares_prefixes = false;  ///< see model/shared_prefixes.h
  EngineLimits engine;           ///< for a job that generates
};

/// The part of the memory plan that every rank of a running job needs.
struct MemoryBudget {
  ExecutionPlan execution;
  int64_t limit = 0;    ///< in bytes, for each rank
  int64_t peak = 0;     ///< as planned
  int64_t state = 0;    ///< the part of `peak` for weights, gradients and optimizer state
  int64_t program = 0;  ///< the part of `peak` that is not tensors
};

Json budget_to_json(const MemoryBudget& budget);
MemoryBudget budget_from_json(const Json& values);

}  // namespace weft
