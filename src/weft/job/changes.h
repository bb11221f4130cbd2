#pragma once

#include "weft/job/run_state.h"

namespace weft {

/// Lists the differences from the `saved` run that would change the result, as lines such as "seed
/// was 42, and is 1". More steps do not count, nor does a different `dtype` picked by auto.
Names changes_of_run(const RunState& saved, const RunState& now, bool dtype_is_auto);

/// Extra lines for that list, if an older weft release may explain why the tokens differ.
Names explain_other_tokens(const RunState& saved, const RunState& now);

/// Like `changes_of_run`, for two config.json files.
Names changes_of_config(const Json& saved, const Json& now);

}  // namespace weft
