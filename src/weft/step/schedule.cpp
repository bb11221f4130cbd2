#include "weft/step/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace weft {

double Schedule::rate(int64_t update) const {
  const auto done = static_cast<double>(update - 1);
  if (done < warmup_updates) return peak * done / warmup_updates;
  const double progress = (done - warmup_updates) / std::max<int64_t>(1, updates - warmup_updates);
  switch (decay) {
    case Decay::linear: return end + (peak - end) * (1 - progress);
    case Decay::cosine: return end + (peak - end) * (1 + std::cos(std::numbers::pi * progress)) / 2;
    case Decay::constant: break;
  }
  return peak;
}

}  // namespace weft
