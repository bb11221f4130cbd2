#pragma once

#include "weft/base/json.h"

// The samples that a run trains on. completions.jsonl has a line for each, if the settings ask for
// it.

namespace weft {

/// Whether the folder has such a file, and not a user's of that name.
bool has_completions_log(const Path& folder);

void append_completions(const Path& folder, int64_t step, const Json& samples);

/// Removes the lines of later steps.
void keep_completions_until(const Path& folder, int64_t step);

/// Remembers the best and the worst sample of a few of the step's groups, for report.html.
void note_groups(int64_t step, const Json& samples, int64_t group_size);

/// Those of the last few steps, by step.
std::map<int64_t, Json> recent_groups();

}  // namespace weft
