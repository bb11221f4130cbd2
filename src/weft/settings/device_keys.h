#pragma once

#include "weft/settings/reading.h"

namespace weft {

/// Resolves `device` and `offload`, and chooses `nproc` if it is not given.
void combine_device_keys(Reading& reading, Command command);

}  // namespace weft
