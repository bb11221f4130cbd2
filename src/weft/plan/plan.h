#pragma once

#include "weft/plan/weight_costs.h"

namespace weft {

/// The bytes on the fullest device, at the moment when it holds most.
struct MemoryUse {
  double weights = 0;
  double gradients = 0;
  double optimizer = 0;
  double activations = 0;
  double buffers = 0;  ///< weights and gradients on their way, logits, and the kernels' scratch
  double program = 0;
  double offloaded = 0;  ///< in the host's memory, and no part of the peak

  double state() const { return weights + gradients + optimizer; }
  double peak() const { return state() + activations + buffers + program; }
};

struct Plan {
  MeshShape mesh;
  ExecutionPlan execution;
  int64_t held_tokens;  ///< in a rank's largest micro-batch
  MemoryUse memory;
  Traffic traffic;  ///< what a device sends for an update
  double cost;      ///< an update's time, as the FLOPs that a device could do in it
  bool fits;
};

/// The fastest pace that the settings allow and that fits in `limit` bytes; or else the leanest.
Plan make_plan(const Workload& work, double limit);
/// Quicker for several workloads that keep their weights alike.
Plan make_plan(const Workload& work, const WeightKinds& kinds, double limit);

/// A plan for each mesh of as many devices as the workload's, the fastest first. Those that do not
/// fit come last, the leanest first.
std::vector<Plan> rank_meshes(Workload work, double limit);

}  // namespace weft
