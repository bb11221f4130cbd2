#pragma once

#include "weft/passes/passes.h"
#include "weft/settings/settings.h"

// What the settings say about how the model and its loss are computed.

namespace weft {

/// Throws an InputError if the settings of the load-balancing loss contradict each other.
PassOptions pass_options(const Settings& settings, const Architecture& model);

Computation computation_of(const Settings& settings);

/// Whether a GPU job uses cuDNN's attention for suitable sequence lengths, provided that the kernel
/// passes its self-check.
bool tries_cudnn(const Settings& settings, const Architecture& model);

/// Whether a TPU job uses the Pallas flash kernel, provided that it passes its self-check.
bool tries_pallas(const Settings& settings, const Architecture& model, int sp);

/// Prints the start-up summary's lines on attention and the loss.
void summarize_computing(const Settings& settings, const Architecture& model,
                         const MeshShape& mesh);

}  // namespace weft
