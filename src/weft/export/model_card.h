#pragma once

#include "weft/job/run_state.h"

namespace weft {

class ModelInput;

/// Of the model, or of an adapter's base; empty unless that is the Hub's.
std::string hub_id_of(const ModelInput& model);

/// A README.md as the Hub reads it. It names Hub ids and files' names, but no local path.
std::string model_card(const std::string& title, const std::string& family, int64_t weights,
                       const std::string& hub_id, const std::optional<RunState>& run,
                       bool is_adapter);

}  // namespace weft
