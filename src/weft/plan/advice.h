#pragma once

#include "weft/plan/plan.h"

namespace weft {

/// Flags that make a job fit, and the planned peak memory with them.
struct Remedy {
  std::string flags;
  double peak;
  bool keeps_result;
  int devices = 0;  ///< set if it needs more devices
};

/// Alternative changes that make the workload fit in `limit` bytes. Those that leave the result
/// unchanged come first.
std::vector<Remedy> find_remedies(const Workload& work, double limit);

/// A heading, then one line per remedy. There is no trailing newline.
std::string describe_remedies(const std::vector<Remedy>& remedies);

}  // namespace weft
