#pragma once

#include <cstdint>

namespace weft {

/// OMP_NUM_THREADS if it is set; otherwise the cores that affinity and the cgroup's quota allow.
int usable_cores();

/// Memory and swap together: more than this cannot be had.
int64_t host_memory_bytes();

/// The most memory that this process has had resident.
int64_t peak_memory_bytes();

}  // namespace weft
