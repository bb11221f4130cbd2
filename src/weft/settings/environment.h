#pragma once

#include "weft/settings/entries.h"

namespace weft {

/// Sets this process's environment variables from each `env` in the file, and then in the flags.
/// Workers and Python clients inherit them. Returns the variables that run.yaml records: the few
/// that say where a run reports and whether it is offline. Any other variable may hold a secret.
Mapping apply_environment(const std::vector<Entry>& file, const std::vector<Entry>& flags);

}  // namespace weft
