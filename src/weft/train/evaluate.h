#pragma once

#include "weft/train/method.h"

namespace weft {

/// Collective. The method's loss and metrics over all of the job's evaluation examples.
Evaluation evaluate(Decoder& decoder, const Job& job, const Method& method);

/// Prepares the method and loads the job's model first.
Evaluation load_and_evaluate(const Job& job, Method& method, const Mesh& mesh,
                             const Backend& backend);

/// Returns nothing if `is_stopped` returns true. It is a collective, called between micro-batches.
std::optional<Evaluation> evaluate_unless(const std::function<bool()>& is_stopped, Decoder& decoder,
                                          const Job& job, const Method& method);

}  // namespace weft
