#pragma once

#include "weft/settings/reading.h"

namespace weft {

/// Resolves the settings for dashboards and the Hub. `hub_token` and `api_key` move to the
/// environment, so that no copy of the settings contains it.
void combine_sharing_keys(Reading& reading, Command command);

}  // namespace weft
