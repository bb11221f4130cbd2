#pragma once

#include "weft/plan/workload.h"

namespace weft {

/// A compiled step computes all of its tokens, filler too. This lowers the pace's tokens to those
/// that take these examples in the least time, and says what the fixed shapes cost.
void choose_static_shape(const Workload& work, const Examples& examples, ExecutionPlan& execution);

}  // namespace weft
