#pragma once

#include "weft/settings/reading.h"

namespace weft {

/// Settles `device` and `offload`, and counts `nproc` where it is not given.
void combine_device_keys(Reading& reading, Command command);

}  // namespace weft
