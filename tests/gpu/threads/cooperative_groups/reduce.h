#pragma once

#include <cooperative_groups.h>
#include <type_traits>

namespace cooperative_groups {

/// In the order of CUDA's shuffles: each lane joins with the one 16 away, then 8, and so on.
template <typename Value, typename Join>
Value reduce(weft::threads::Warp* warp, Value own, Join join) {
  using weft::threads::warp_size;
  static_assert(std::is_trivially_copyable_v<Value> && sizeof(Value) <= 32, "as CUDA requires");
  const unsigned lane = threadIdx.x % warp_size;
  warp->values[lane] = &own;
  warp->barrier.arrive_and_wait();
  std::array<Value, warp_size> all;
  for (unsigned index = 0; index < warp_size; ++index)
    all[index] = *static_cast<const Value*>(warp->values[lane ^ index]);
  warp->barrier.arrive_and_wait();
  for (int distance = warp_size / 2; distance > 0; distance /= 2) {
    for (int index = 0; index < distance; ++index)
      all[index] = join(all[index], all[index + distance]);
  }
  return all[0];
}

}  // namespace cooperative_groups
