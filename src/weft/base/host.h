#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace weft {

std::string host_name();

/// The same for two processes only if they run on one machine, and in one container.
std::string machine_id();

/// The numbers of the cores that this process may run on, in rising order.
std::vector<int> allowed_cores();

/// OMP_NUM_THREADS, if it is set.
std::optional<int> requested_threads();

/// OMP_NUM_THREADS if it is set; otherwise the cores that affinity and the cgroup's quota allow.
int usable_cores();

/// What can be had now without swapping, within the cgroup's limit too.
int64_t available_memory_bytes();

/// What can be had at all while other programs keep theirs: with all caches and all swap.
int64_t obtainable_memory_bytes();

/// The memory of a machine, or of a cgroup on it, for this process; what that holds is included.
struct MemoryRoom {
  int64_t free;
  int64_t most;  ///< with swap, and with what other programs hold
};

MemoryRoom memory_room();

int64_t resident_memory_bytes();

/// The part of that which no file backs.
int64_t allocated_memory_bytes();

/// The most memory that this process has had resident.
int64_t peak_memory_bytes();

}  // namespace weft
