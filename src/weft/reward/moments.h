#pragma once

#include <cmath>
#include <cstdint>
#include <span>

namespace weft {

/// Of the values that are not NaN. Equal values give exactly their mean, and a deviation of 0.
struct Moments {
  explicit Moments(std::span<const double> values) {
    double squares = 0;
    for (const double value : values) {
      if (std::isnan(value)) continue;
      if (++count == 1) mean = value;
      const double distance = value - mean;
      mean += distance / count;
      squares += distance * (value - mean);
    }
    if (count > 1) deviation = std::sqrt(squares / (count - 1));
  }

  int64_t count = 0;
  double mean = NAN;
  double deviation = 0;  ///< the sample standard deviation
};

}  // namespace weft
