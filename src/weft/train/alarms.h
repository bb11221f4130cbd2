#pragma once

#include "weft/train/step_runner.h"

namespace weft {

/// Whether a loss stands far above the last few of those before it.
bool is_spike(double loss, std::span<const double> earlier);

/// Warns of an update that was skipped or whose loss is a spike, with its rows' files and lines.
/// Returns the fields that its line of metrics.jsonl gets for that.
Json warn_of_bad_step(const StepResult& update, std::span<const double> earlier_losses,
                      const Job& job);

}  // namespace weft
