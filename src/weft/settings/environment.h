#pragma once

#include "weft/settings/entries.h"

namespace weft {

/// Sets the variables of each `env` in the file, and then in the flags, in this process. Its ranks
/// and clients inherit them. Returns those that run.yaml records: the few that say where a run
/// reports and whether it stays offline. Any other may hold a secret.
Mapping apply_environment(const std::vector<Entry>& file, const std::vector<Entry>& flags);

}  // namespace weft
