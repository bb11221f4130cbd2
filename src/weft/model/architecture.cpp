#include "weft/model/architecture.h"

#include <cmath>

#include "weft/model/sublayer.h"

namespace weft {

int64_t Architecture::context_length() const {
  if (rotaries.empty()) return positions;
  const Rotary& rotary = rotaries.front();
  const double scaled = std::min(rotary.unscaled_positions * rotary.factor, 1e15);
  return std::max<int64_t>(positions, std::llround(scaled));
}

bool Architecture::supports(Axis axis) const {
  return std::ranges::all_of(sublayers<Sublayer>(),
                             [&](const Sublayer* sublayer) { return sublayer->supports(axis); });
}

}  // namespace weft
