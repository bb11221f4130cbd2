#pragma once

#include "weft/job/run_state.h"

namespace weft {

/// Each way in which a run would alter the maths of the one that was `saved`, in a line such as
/// "seed was 42, and is 1". More updates are no such change, and nor is the `dtype` that auto
/// picks.
Names changes_of_run(const RunState& saved, const RunState& now, bool dtype_is_auto);

/// Further lines for those, where the release that saved the run may be why its tokens differ.
Names explain_other_tokens(const RunState& saved, const RunState& now);

/// The same as `changes_of_run` for two config.json.
Names changes_of_config(const Json& saved, const Json& now);

}  // namespace weft
