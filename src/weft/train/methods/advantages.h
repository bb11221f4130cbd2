#pragma once

#include "weft/reward/task_environment.h"

namespace weft {

/// Each sample's reward relative to its group's, as in TRL. A sample without a reward gets 0.
struct Advantages {
  Advantages(std::span<const Sample> samples, int64_t group_size, const GrpoSettings& settings);

  std::vector<float> values;
  Json metrics;
};

/// Why no sample has an advantage, with a remedy.
std::string why_nothing_is_learnt(std::span<const Sample> samples, int64_t group_size,
                                  const GrpoSettings& settings);

}  // namespace weft
