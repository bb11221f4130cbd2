#pragma once

#include "weft/launch/placement.h"

// torchrun's store occupies the only port that all ranks know, so rank 0 publishes its port there.

namespace weft {

void leave_port_with_torchrun(const Placement& placement, int port);

/// Throws if rank 0 has not published its port yet.
int port_left_with_torchrun(const Placement& placement);

}  // namespace weft
