#pragma once

#include <limits>
#include <string>
#include <vector>

#include "weft/kernels/tensor.h"

namespace weft {

/// RoPE. It rotates the first 2 × frequencies.size() values of each head of q and k.
struct Rotary {
  std::string scaling = "default";
  double theta;
  int64_t width;  ///< as the config gives it, so perhaps odd
  double factor = 1;
  int64_t unscaled_positions = 0;  ///< the context length before scaling
  std::vector<float> frequencies;
  double amplitude = 1;  ///< multiplies cos and sin
  /// For YaRN: the indices of the frequencies at which scaling starts, and at which it is complete.
  std::pair<double, double> yarn_ramp;

  /// An example longer than this uses `long_frequencies` or, if that is empty, a theta that grows
  /// with its length.
  int64_t short_length = std::numeric_limits<int64_t>::max();
  std::vector<float> long_frequencies;

  std::vector<float> frequencies_for(int64_t length) const;
};

/// theta^(2i / width), in float32 as in transformers, since large positions magnify rounding
/// errors.
Tensor rotary_periods(double theta, int64_t width);

/// The values of a float32 vector.
std::vector<float> floats_of(const Tensor& vector);

}  // namespace weft
