#include "weft/job/execution_plan.h"

namespace weft {

Json fit_to_json(const Fit& fit) {
  return {fit.pace.micro_batch_tokens,
          fit.pace.recomputed_blocks,
          fit.pace.loss_chunk,
          fit.pace.offload,
          fit.pace.keeps_matmul_inputs,
          fit.pace.keeps_bfloat16_weights,
          fit.limit,
          fit.peak,
          fit.state,
          fit.program};
}

Fit fit_from_json(const Json& values) {
  return {{values[0], values[1], values[2], values[3], values[4], values[5]},
          values[6],
          values[7],
          values[8],
          values[9]};
}

}  // namespace weft
