#pragma once

#include "weft/settings/reading.h"

namespace weft {

/// Settles the keys for dashboards and the Hub. `hub_token` moves into $HF_TOKEN, so that no copy
/// of the settings has it.
void combine_sharing_keys(Reading& reading, Command command);

}  // namespace weft
