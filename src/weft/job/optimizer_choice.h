#pragma once

#include "weft/optim/optimizer.h"
#include "weft/settings/settings.h"

namespace weft {

OptimizerOptions optimizer_options(const Settings& settings);

/// Such as "AdamW".
std::string_view optimizer_title(const OptimizerSettings& settings);

/// Warns only about values that differ from the default, since run.yaml and TRL's configs list all
/// settings.
void warn_of_unused_optimizer_settings(const Settings& settings);

/// Why a run with the settings `now` cannot reuse the optimizer state from `before`. Empty if it
/// can.
std::optional<std::string> why_optimizer_restarts(const OptimizerSettings& before,
                                                  const Settings& now);

}  // namespace weft
