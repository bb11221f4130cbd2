#include "weft/model/rotary.h"

#include <cmath>

#include <ATen/ops/arange.h>
#include <ATen/ops/pow.h>

namespace weft {

std::vector<float> Rotary::frequencies_for(int64_t length) const {
  if (length <= short_length) return frequencies;
  if (!long_frequencies.empty()) return long_frequencies;
  const double stretch = factor * length / short_length - (factor - 1);
  return floats_of(
      rotary_periods(theta * std::pow(stretch, width / (width - 2.0)), width).reciprocal());
}

Tensor rotary_periods(double theta, int64_t width) {
  return at::pow(theta, at::arange(0, width, 2, at::kFloat).div(width));
}

std::vector<float> floats_of(const Tensor& vector) {
  return {vector.const_data_ptr<float>(), vector.const_data_ptr<float>() + vector.numel()};
}

}  // namespace weft
