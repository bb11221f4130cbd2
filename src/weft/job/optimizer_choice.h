#pragma once

#include "weft/optim/optimizer.h"
#include "weft/settings/settings.h"

namespace weft {

OptimizerOptions optimizer_options(const Settings& settings);

/// Such as "AdamW".
std::string_view optimizer_title(const Settings& settings);

/// Of those that differ from their defaults, since run.yaml and TRL's files list them all.
void warn_of_unused_optimizer_settings(const Settings& settings);

/// Why the optimizer's state from `before` is of no use to a run with the settings of `now`.
std::optional<std::string> why_optimizer_restarts(const Settings& before, const Settings& now);

}  // namespace weft
