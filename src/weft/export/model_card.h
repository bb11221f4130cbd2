#pragma once

#include "weft/job/run_state.h"

namespace weft {

struct Architecture;
class ModelInput;

/// The Hub id of the model, or of an adapter's base; empty if it did not come from the Hub.
std::string hub_id_of(const ModelInput& model);

/// A README.md in the Hub's model card format. It mentions Hub ids and file names, but no local
/// path.
std::string model_card(const std::string& title, const Architecture& model,
                       const std::string& hub_id, const std::optional<RunState>& run,
                       bool is_adapter);

}  // namespace weft
