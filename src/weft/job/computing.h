#pragma once

#include "weft/backend/backend.h"
#include "weft/passes/passes.h"
#include "weft/settings/settings.h"

// What the settings say about how the model and its loss are computed.

namespace weft {

/// Throws an InputError if the settings of the load-balancing loss contradict each other.
PassOptions pass_options(const Settings& settings, const Architecture& model);

Computation computation_of(const ComputeSettings& settings);

/// Prints the start-up summary's lines on attention and the loss.
void summarize_computing(const Settings& settings, const Architecture& model, const MeshShape& mesh,
                         const Backend& backend);

}  // namespace weft
