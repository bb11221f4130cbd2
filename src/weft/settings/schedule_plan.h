#pragma once

#include "weft/optim/schedule.h"
#include "weft/settings/settings.h"

namespace weft {

/// The learning-rate schedule for a run of `total_steps`. `learning_rate` must be resolved.
/// Settings that conflict with the scheduler or with each other are an InputError.
Schedule plan_schedule(const Settings& settings, int64_t total_steps);

}  // namespace weft
