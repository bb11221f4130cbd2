#include "weft/weights/rounding.h"

#include <cmath>
#include <numbers>

#include "weft/base/random.h"

namespace weft {
namespace {

template <typename Narrow>
float round_with(float value, double chance) {
  const Narrow nearest(value);
  const float near = nearest;
  if (near == value || !std::isfinite(near)) return near;
  // The bits count the magnitude up from zero, whatever the sign.
  const int outwards = std::abs(value) > std::abs(near) ? 1 : -1;
  const float far = Narrow(static_cast<uint16_t>(nearest.x + outwards), Narrow::from_bits());
  return chance < (value - near) / (far - near) ? far : near;
}

}  // namespace

void round_stochastically(const Parameter& parameter, DType type, uint64_t seed) {
  const RandomKey key = RandomKey(seed).fold("round").fold(parameter.stored.name);
  const auto round = type == at::kHalf ? round_with<c10::Half> : round_with<c10::BFloat16>;
  parameter.for_each_row([&](std::span<float> row, int64_t start) {
    for (int64_t index = 0; index < std::ssize(row); ++index) {
      row[index] = round(row[index], key.uniform(start + index));
    }
  });
}

void RoundingEvidence::add(std::span<const float> values) {
  const int digits = type_ == at::kHalf ? std::numeric_limits<c10::Half>::digits
                                        : std::numeric_limits<c10::BFloat16>::digits;
  for (const float value : values) {
    int exponent = 0;
    const double in_gaps = std::ldexp(std::frexp(value, &exponent), digits);
    if (!std::isfinite(value) || in_gaps == std::round(in_gaps)) continue;  // nothing to round
    Sum& sum = by_exponent_[exponent];
    sum.cosines += std::cos(2 * std::numbers::pi * in_gaps);
    ++sum.count;
  }
}

bool RoundingEvidence::shows_fine_tuning() const {
  // The cosine of a uniform angle has a mean of 0 and a variance of a half.
  constexpr double deviations = 6;
  return std::ranges::any_of(by_exponent_, [](const auto& entry) {
    return std::abs(entry.second.cosines) > deviations * std::sqrt(entry.second.count / 2.0);
  });
}

}  // namespace weft
