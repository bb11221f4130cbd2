#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace weft {

std::string host_name();

/// The same for two processes only if they run on one machine, and in one container.
std::string machine_id();

/// The ids of the cores that this process may run on, in ascending order.
std::vector<int> allowed_cores();

/// OMP_NUM_THREADS, if it is set.
std::optional<int> requested_threads();

/// OMP_NUM_THREADS if it is set; otherwise the cores that affinity and the cgroup's quota allow.
int usable_cores();

/// Memory that can be allocated without swapping, within the cgroup's limit.
int64_t available_memory_bytes();

/// The most memory that can be allocated if other programs keep theirs, counting all caches and
/// swap.
int64_t obtainable_memory_bytes();

/// The memory that the machine or cgroup offers this process, including what it already uses.
struct MemoryRoom {
  int64_t free;
  int64_t most;  ///< the upper limit: also counts swap and other programs' memory
};

MemoryRoom memory_room();

int64_t resident_memory_bytes();

/// The part of resident memory that is not backed by a file.
int64_t allocated_memory_bytes();

/// This process's peak resident memory.
int64_t peak_memory_bytes();

}  // namespace weft
