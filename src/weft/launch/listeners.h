#pragma once

#include <vector>

#include "weft/launch/placement.h"

namespace weft {

/// Rank 0's listening sockets: one for each address that the coordinator's name has on this host,
/// all on the same port. Throws an InputError if it cannot listen.
std::vector<Socket> listen_for_ranks(const Placement& placement);

}  // namespace weft
