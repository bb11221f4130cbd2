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

bool Architecture::has_recurrent_layers() const {
  return std::ranges::any_of(sublayers<Sublayer>(), &Sublayer::is_recurrent);
}

std::string ModuleNames::own_name(const std::string& stored) const {
  std::string name = stored;
  size_t longest = stored.starts_with(base) ? base.size() : 0;
  for (const auto& [own, other] : aliases) {
    if (other.size() <= longest || !stored.starts_with(other)) continue;
    name = own + stored.substr(other.size());
    longest = other.size();
  }
  return name;
}

}  // namespace weft
