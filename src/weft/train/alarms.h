#pragma once

#include "weft/train/step_runner.h"

namespace weft {

/// Whether `loss` is far above the most recent of the `earlier` losses.
bool is_spike(double loss, std::span<const double> earlier);

/// Warns about a skipped step or a loss spike, with the files and lines of the step's rows. Returns
/// the extra fields for the step's line in metrics.jsonl.
Json warn_of_bad_step(const StepResult& step_result, std::span<const double> earlier_losses,
                      const Job& job);

}  // namespace weft
