#pragma once

#include "weft/report/metrics.h"
#include "weft/train/job.h"

namespace weft {

/// The mean loss over all the job's evaluation targets. All ranks take part.
Evaluation evaluate(Decoder& decoder, const Job& job);

/// Nothing once `is_stopped`, which all ranks ask between their micro-batches, and must agree on.
std::optional<Evaluation> evaluate_unless(const std::function<bool()>& is_stopped, Decoder& decoder,
                                          const Job& job);

}  // namespace weft
