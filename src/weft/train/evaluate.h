#pragma once

#include "weft/reward/task_environment.h"
#include "weft/train/method.h"

namespace weft {

/// Collective. The method's loss and metrics over the job's evaluation examples, and the rewards of
/// its prompts. Only rank 0 has a `task`. Returns nothing if `is_stopped` returns true, or a signal
/// stops the generation. `is_stopped` is a collective, called between micro-batches.
std::optional<Evaluation> evaluate(
    Decoder& decoder, const Job& job, Method& method, const TaskEnvironment* task,
    const std::function<bool()>& is_stopped = [] { return false; });

/// Prepares the method and loads the job's model first.
Evaluation load_and_evaluate(const Job& job, Method& method, const TaskEnvironment* task,
                             const Mesh& mesh, const Backend& backend);

}  // namespace weft
