#pragma once

#include <string>
#include <vector>

namespace weft {

/// Assigns a distinct GPU to each rank. `seen` lists each rank's visible GPUs, by names that are
/// the same in all processes. Returns an index into each rank's own list, or -1 if no GPU is left
/// for it. Ranks that see the same GPUs take them in order, as they would by local rank.
std::vector<int> assign_gpus(const std::vector<std::vector<std::string>>& seen);

}  // namespace weft
