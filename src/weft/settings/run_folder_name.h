#pragma once

#include "weft/settings/entries.h"

namespace weft {

/// Fills in `run_name` and `output_dir` where they are not given.
void name_the_run(Settings& settings);

/// The folder that `weft train` would write to, given this file and any `output_dir` or `run_name`
/// flag. Returns nullopt if `weft train` would reject the file.
std::optional<std::string> output_dir_of_job(const std::vector<Entry>& file,
                                             const std::vector<Entry>& flags);

}  // namespace weft
