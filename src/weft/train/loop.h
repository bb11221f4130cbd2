#pragma once

#include <functional>

#include "weft/report/metrics.h"
#include "weft/step/schedule.h"
#include "weft/train/job.h"

namespace weft {

struct RunPlan {
  int64_t rows_per_update;
  int64_t updates_per_epoch;
  Schedule schedule;
};

/// A run without updates is an InputError. `settings.learning_rate` must be resolved.
RunPlan plan_run(const Settings& settings, int64_t examples);

/// Runs every update of the job. All ranks take part, and each hears the same metrics.
void run_updates(Decoder& decoder, const Job& job,
                 const std::function<void(const UpdateMetrics&)>& on_update);

}  // namespace weft
