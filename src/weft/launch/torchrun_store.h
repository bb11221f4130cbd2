#pragma once

#include "weft/launch/placement.h"

// torchrun's own store has the one port that all ranks know, so they meet through it.

namespace weft {

void leave_port_with_torchrun(const Placement& placement, int port);

/// Throws if the first rank has not left it there yet.
int port_left_with_torchrun(const Placement& placement);

}  // namespace weft
