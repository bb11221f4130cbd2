#pragma once

#include <vector>

#include "weft/launch/placement.h"

namespace weft {

/// Rank 0's sockets for the other ranks: one for each address that the coordinator's name has on
/// this host, all on one port. An address that cannot be had is an InputError.
std::vector<Socket> listen_for_ranks(const Placement& placement);

}  // namespace weft
