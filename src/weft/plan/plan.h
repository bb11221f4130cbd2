#pragma once

#include "weft/plan/weight_costs.h"

namespace weft {

/// The peak memory of the fullest device, in bytes by category.
struct MemoryUse {
  double weights = 0;
  double gradients = 0;
  double optimizer = 0;
  double activations = 0;
  double buffers = 0;  ///< weights and gradients in transit, logits, and kernel scratch
  double program = 0;
  double offloaded = 0;  ///< in host memory, so not part of the peak

  double state() const { return weights + gradients + optimizer; }
  double peak() const { return state() + activations + buffers + program; }
};

struct Plan {
  MeshShape mesh;
  ExecutionPlan execution;
  int64_t held_tokens;       ///< in a rank's largest micro-batch
  double micro_batches = 1;  ///< of each rank in a step; an estimate
  MemoryUse memory;
  Traffic traffic;   ///< what a device sends per step
  double cost;       ///< the step time, as the FLOPs that a device could do in that time
  double computing;  ///< the same for the computation alone
  Traffic sending;   ///< the same for each axis's traffic alone
  bool fits;
};

/// The fastest execution plan that the settings allow and that fits in `limit` bytes. If none fits,
/// the one that needs the least memory.
Plan make_plan(const Workload& work, double limit);
/// Faster for several workloads that store their weights the same way, and so can share `kinds`.
Plan make_plan(const Workload& work, const WeightKinds& kinds, double limit);

/// One plan per possible mesh of the workload's devices, fastest first. Plans that do not fit come
/// last, ordered by peak memory.
std::vector<Plan> rank_meshes(Workload work, double limit);

}  // namespace weft
