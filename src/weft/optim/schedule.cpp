#include "weft/optim/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace weft {
namespace {

/// Falls from 1 to 0 as `progress` goes from 0 to 1.
double height_of(Decay curve, double progress, double cycles = 0.5) {
  switch (curve) {
    case Decay::linear: return 1 - progress;
    case Decay::cosine: return (1 + std::cos(2 * std::numbers::pi * cycles * progress)) / 2;
    case Decay::one_minus_sqrt: return 1 - std::sqrt(progress);
    case Decay::constant: break;
  }
  return 1;
}

}  // namespace

double Schedule::rate(int64_t update) const {
  const auto done = static_cast<double>(update - 1);
  if (done < warmup_steps) {
    if (!has_plateau) return peak * done / warmup_steps;
    return end + (peak - end) * height_of(warmup, 1 - done / warmup_steps);
  }
  if (has_plateau && done >= decay_start + decay_steps) return end;
  if (decay == Decay::constant || (has_plateau && done <= decay_start)) return peak;
  const double progress =
      has_plateau ? (done - decay_start) / decay_steps
                  : (done - warmup_steps) / std::max<int64_t>(1, total_steps - warmup_steps);
  return end + (peak - end) * height_of(decay, progress, cycles);
}

int64_t steps_in(double steps, int64_t total_steps) {
  return std::llround(std::ceil(steps < 1 ? steps * total_steps : steps));
}

}  // namespace weft
