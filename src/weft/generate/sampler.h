#pragma once

#include <span>

#include "weft/base/random.h"

namespace weft {

struct Sampler {
  double temperature;  ///< 0 is greedy decoding
  double top_p;
  RandomKey key;

  /// The same position and logits give the same token.
  int32_t pick(std::span<const float> logits, int64_t position) const;
};

}  // namespace weft
