#pragma once

#include <string>
#include <vector>

namespace weft {

/// Gives each rank a GPU that no other has. `seen` lists the ones that each sees, by names that are
/// the same in all processes. A result is a place in the rank's own list, or -1 if none is left.
/// Ranks that see the same ones take them in turn, as their local ranks would.
std::vector<int> assign_gpus(const std::vector<std::vector<std::string>>& seen);

}  // namespace weft
