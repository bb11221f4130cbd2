#pragma once

#include "weft/plan/activations.h"
#include "weft/plan/plan.h"

namespace weft {

/// Fills in the micro-batches, traffic and time of a plan that has its execution and memory. The
/// last `trained_blocks` have a backward pass.
void add_step_time(Plan& plan, const Workload& work, const WeightCosts& weights,
                   const Activations& activations, int64_t trained_blocks);

}  // namespace weft
