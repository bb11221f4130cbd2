#pragma once

#include "weft/optim/schedule.h"
#include "weft/settings/settings.h"

namespace weft {

/// The schedule of a run of so many updates. `learning_rate` must be resolved. Settings that do not
/// fit the scheduler or each other are an InputError.
Schedule plan_schedule(const Settings& settings, int64_t total_steps);

}  // namespace weft
