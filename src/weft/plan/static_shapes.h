#pragma once

#include "weft/plan/workload.h"

namespace weft {

/// A compiled step computes all of its tokens, including padding. This lowers `micro_batch_tokens`
/// to the value that processes these examples fastest, and prints the cost of the static shape.
void choose_static_shape(const Workload& work, const Examples& examples, ExecutionPlan& execution);

}  // namespace weft
