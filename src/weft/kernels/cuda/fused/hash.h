#pragma once

#include "weft/kernels/constants.h"
#include "weft/kernels/cuda/fused/lanes.h"

namespace weft::fused {

/// The hash behind stochastic rounding and dropout.
WEFT_DEVICE uint32_t mix(uint32_t x) {
  x = (x ^ x >> 16) * first_mix_factor;
  x = (x ^ x >> 15) * second_mix_factor;
  return x ^ x >> 15;
}

}  // namespace weft::fused
