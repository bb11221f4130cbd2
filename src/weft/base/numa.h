#pragma once

#include <vector>

#include "weft/base/files.h"

namespace weft {

using Cores = std::vector<int>;

/// The `allowed` cores of each NUMA node that has any, in the order of the cores' ids.
std::vector<Cores> numa_nodes(const Cores& allowed,
                              const Path& folder = "/sys/devices/system/node");

/// The cores of the node that one of a host's `ranks` belongs on. Empty if there is only one node,
/// or if the ranks cannot be spread evenly.
Cores numa_cores_of(const std::vector<Cores>& nodes, int local_rank, int ranks);

/// Memory that the thread touches first then comes from the same node.
void bind_this_thread(const Cores& cores);

}  // namespace weft
