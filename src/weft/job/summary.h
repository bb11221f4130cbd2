#pragma once

#include "weft/job/job_setup.h"
#include "weft/job/model_input.h"

// The lines of the start-up summary that several commands share.

namespace weft {

/// The first output of a command, before anything that may take time.
void announce(Command command, const ModelSettings& settings);

void summarize_model(const ModelInput& model, bool reads_weights = true);
/// The part of the model's summary that concerns the data.
void summarize_new_tokens(const ModelInput& model);

void summarize_mesh(const Job& job, const Architecture& model, const JobSetup& setup);

}  // namespace weft
