#pragma once

#include "weft/report/metrics.h"
#include "weft/train/job.h"

namespace weft {

/// The mean loss over all the job's evaluation targets. All ranks take part.
Evaluation evaluate(Decoder& decoder, const Job& job);

}  // namespace weft
