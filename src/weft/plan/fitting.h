#pragma once

#include "weft/base/host.h"
#include "weft/plan/plan.h"

namespace weft {

/// Plans a job that is about to run, within `memory_limit` and each rank's `room`, and prints the
/// plan. If the job cannot fit, throws an InputError that lists remedies.
MemoryBudget fit_to_memory(const Workload& work, const MemoryRoom& room);

/// Such as "at most 2,048 tokens per micro-batch; recomputes 4 of 30 blocks".
std::string describe_execution(const Workload& work, const Plan& plan);

}  // namespace weft
