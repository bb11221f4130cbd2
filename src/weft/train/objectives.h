#pragma once

#include "weft/data/batching.h"
#include "weft/job/job.h"
#include "weft/objective/objective.h"
#include "weft/report/metrics.h"

// The one place that knows which objective a job has.

namespace weft {

/// Refuses settings that do not go with the job's data, and names those that it leaves idle.
void check_objective(const Job& job);

/// For one update or evaluation. `reference` is the `Reference`'s table for those examples.
std::unique_ptr<Objective> make_objective(Decoder& decoder, const Job& job,
                                          const Examples& examples, const Tensor& reference,
                                          const RankShare& share);

ExtraMetrics further_metrics(const Score& score);

}  // namespace weft
