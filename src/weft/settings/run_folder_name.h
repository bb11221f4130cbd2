#pragma once

#include "weft/settings/entries.h"

namespace weft {

/// Fills in `run_name` and `output_dir` where they are not given.
void name_the_run(Settings& settings);

/// The folder that `weft train` would write to with this file, or with an `output_dir` or a
/// `run_name` among the flags. Nothing if it would refuse the file.
std::optional<std::string> output_dir_of_job(const std::vector<Entry>& file,
                                             const std::vector<Entry>& flags);

}  // namespace weft
