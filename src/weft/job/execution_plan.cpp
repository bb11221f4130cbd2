#include "weft/job/execution_plan.h"

namespace weft {

Json budget_to_json(const MemoryBudget& budget) {
  return {budget.execution.micro_batch_tokens,
          budget.execution.recomputed_blocks,
          budget.execution.loss_chunk,
          budget.execution.offload,
          budget.execution.keeps_matmul_inputs,
          budget.execution.keeps_bfloat16_weights,
          budget.execution.shares_prefixes,
          budget.limit,
          budget.peak,
          budget.state,
          budget.program,
          budget.execution.engine.sequences,
          budget.execution.engine.prefill_tokens,
          budget.execution.engine.longest,
          budget.execution.engine.pages};
}

MemoryBudget budget_from_json(const Json& values) {
  return {{values[0],
           values[1],
           values[2],
           values[3],
           values[4],
           values[5],
           values[6],
           {values[11], values[12], values[13], values[14]}},
          values[7],
          values[8],
          values[9],
          values[10]};
}

}  // namespace weft
