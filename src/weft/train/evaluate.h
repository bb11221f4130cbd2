#pragma once

#include "weft/report/metrics.h"
#include "weft/train/reference.h"

namespace weft {

/// The mean loss over all the job's evaluation targets. All ranks take part.
Evaluation evaluate(Decoder& decoder, const Job& job, const Reference& reference);

/// Loads the job's model for that, after its reference if it has pairs.
Evaluation load_and_evaluate(const Job& job, const Mesh& mesh, int threads);

/// Nothing once `is_stopped`, which all ranks ask between their micro-batches, and must agree on.
std::optional<Evaluation> evaluate_unless(const std::function<bool()>& is_stopped, Decoder& decoder,
                                          const Job& job, const Reference& reference);

}  // namespace weft
