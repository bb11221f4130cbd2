#pragma once

#include <map>

#include "weft/base/json.h"

// eval_samples.jsonl has a line for each evaluation with rewards: its step, and a few samples. They
// quote the data, so they are kept apart from the metrics, which go to dashboards and checkpoints.

namespace weft {

void append_samples(const Path& folder, int64_t step, const Json& samples);

/// By step; a step's last line counts.
std::map<int64_t, Json> read_samples(const Path& folder);

/// Removes the lines of later steps.
void keep_samples_until(const Path& folder, int64_t step);

}  // namespace weft
