#pragma once

#include "weft/passes/passes.h"
#include "weft/settings/settings.h"

// What the settings say about how the model and its loss are computed.

namespace weft {

/// Throws an InputError for settings of the balance loss that contradict each other.
PassOptions pass_options(const Settings& settings, const Architecture& model);

Computation computation_of(const Settings& settings);

/// Whether a job on GPUs takes cuDNN's attention where the lengths suit it, if that passes its
/// check.
bool tries_cudnn(const Settings& settings, const Architecture& model);

/// Whether a job on TPUs takes the flash kernel, if that passes its check.
bool tries_pallas(const Settings& settings, const Architecture& model, int sp);

/// The start-up lines on attention and on the loss.
void summarize_computing(const Settings& settings, const Architecture& model,
                         const MeshShape& mesh);

}  // namespace weft
