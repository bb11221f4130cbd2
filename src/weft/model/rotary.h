#pragma once

#include <limits>
#include <string>
#include <vector>

#include "weft/kernels/tensor.h"

namespace weft {

/// Rotary positions. They turn the first 2 × frequencies of each head of q and k.
struct Rotary {
  std::string scaling = "default";
  double theta;
  int64_t width;  ///< as the config gives it, so perhaps odd
  double factor = 1;
  int64_t unscaled_positions = 0;  ///< those that the factor stretches
  std::vector<float> frequencies;
  double amplitude = 1;  ///< multiplies cos and sin

  /// A longer example has the `long_frequencies` or, without those, a theta that grows with it.
  int64_t short_length = std::numeric_limits<int64_t>::max();
  std::vector<float> long_frequencies;

  std::vector<float> frequencies_for(int64_t length) const;
};

/// theta^(2i / width), in float32 as transformers has it, since far positions magnify the last bit.
Tensor rotary_periods(double theta, int64_t width);

/// The values of a float32 vector.
std::vector<float> floats_of(const Tensor& vector);

}  // namespace weft
