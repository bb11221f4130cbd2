#include "weft/base/numa.h"

#include <algorithm>
#include <sched.h>

#include <fmt/format.h>

namespace weft {

std::vector<Cores> numa_nodes(const Cores& allowed, const Path& folder) {
  std::vector<Cores> nodes;
  std::error_code missing;  // A kernel without NUMA has no such folder.
  for (const Path& node : std::filesystem::directory_iterator(folder, missing)) {
    if (!node.filename().string().starts_with("node")) continue;
    Cores cores;
    std::ranges::copy_if(allowed, std::back_inserter(cores), [&](int core) {
      return std::filesystem::exists(node / fmt::format("cpu{}", core), missing);
    });
    if (!cores.empty()) nodes.push_back(std::move(cores));
  }
  std::ranges::sort(nodes);
  return nodes;
}

Cores numa_cores_of(const std::vector<Cores>& nodes, int local_rank, int ranks) {
  const auto count = static_cast<int>(nodes.size());
  const bool is_even =
      count > 1 && ranks % count == 0 &&
      std::ranges::all_of(nodes, [&](const Cores& node) { return node.size() == nodes[0].size(); });
  return is_even ? nodes[local_rank / (ranks / count)] : Cores();
}

void bind_this_thread(const Cores& cores) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int core : cores) CPU_SET(core, &set);
  sched_setaffinity(0, sizeof(set), &set);  // If it fails, the run is only slower.
}

}  // namespace weft
