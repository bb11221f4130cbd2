#pragma once

#include <cfloat>

#include "weft/kernels/cuda/fused/lanes.h"

namespace weft {

/// The largest float from `low` to `high` for which `holds` is true. It must hold for `low`, and
/// for all floats below one for which it holds. It is called at most 32 times, since this bisects
/// the floats' bits. That finds the cuts of top-k and top-p without sorting.
template <typename Holds>
WEFT_DEVICE float largest_float_where(float low, float high, Holds holds) {
  // Maps a float's bits to an integer of the same order, and back.
  const auto flipped = [](int32_t bits) { return bits < 0 ? bits ^ INT32_MAX : bits; };
  int64_t first = flipped(fused::with_bits_of<int32_t>(low));
  int64_t last = flipped(fused::with_bits_of<int32_t>(high));
  while (first < last) {
    const int64_t middle = last - (last - first) / 2;
    if (holds(fused::with_bits_of<float>(flipped(static_cast<int32_t>(middle))))) {
      first = middle;
    } else {
      last = middle - 1;
    }
  }
  return fused::with_bits_of<float>(flipped(static_cast<int32_t>(first)));
}

}  // namespace weft
