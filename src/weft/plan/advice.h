#pragma once

#include "weft/plan/plan.h"

namespace weft {

/// Flags, and the peak that they would plan for.
struct Remedy {
  std::string flags;
  double peak;
  bool keeps_result;
  int devices = 0;  ///< if it takes more
};

/// Changes that each make the workload fit in `limit` bytes, those that keep its maths first.
std::vector<Remedy> find_remedies(const Workload& work, double limit);

/// A line for each remedy, under one that says what they are. No line ends the text.
std::string describe_remedies(const std::vector<Remedy>& remedies);

}  // namespace weft
