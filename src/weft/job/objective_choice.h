#pragma once

#include "weft/job/data_input.h"

// Resolves `objective` auto, and the defaults that depend on the method. It stays auto for SFT and
// DPO, as checkpoints have it.

namespace weft {

/// Before the data is read: by the model and, with rewards, by the first rows.
void choose_objective(Settings& settings, const ModelInput& model, Command command);

/// Once the data is read. Gives a new classifier its classes.
void settle_objective(Settings& settings, ModelInput& model, const DataInput& data,
                      Command command);

}  // namespace weft
