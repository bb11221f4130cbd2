#pragma once

#include "weft/settings/reading.h"

namespace weft {

/// For `generate` and `chat`: drops what a training file says about its own devices and data.
void forget_training_keys(Reading& reading, Command command);

/// For `eval` and `generate`: a training file holds out rows of the data that it trains on, and not
/// of data that a flag names. `trained_on` is the file's `dataset`.
void forget_split_of_other_data(Reading& reading, Command command, Names trained_on);

/// Whether the job will compute on TPUs, or is planned for them.
bool is_for_tpus(const Settings& settings, Command command);

/// Checks the sampling and reward settings against each other. Call it once `do_eval` is settled.
void combine_generation_keys(Reading& reading, Command command);

}  // namespace weft
