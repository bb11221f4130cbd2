#pragma once

#include <cuda_runtime_api.h>

namespace cooperative_groups {

struct ThreadBlock {};

inline ThreadBlock this_thread_block() { return {}; }

template <int size>
weft::threads::Warp* tiled_partition(ThreadBlock /*block*/) {
  static_assert(size == weft::threads::warp_size);
  return &weft::threads::own_warp();
}

}  // namespace cooperative_groups
