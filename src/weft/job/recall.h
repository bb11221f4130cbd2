#pragma once

#include "weft/settings/settings.h"

namespace weft {

/// The values that the run to be resumed has for settings which the command leaves open:
/// `chat_template_time`, `save_total_limit`, and for a run of the first release `max_length` and
/// `completion_only_loss`.
/// They are needed before the data are tokenized, and so before a checkpoint is chosen.
Json recall_settings(const Settings& settings);

void apply_recalled(const Json& recalled, Settings& settings);

/// What a YAML file says, without the checks and the notes of a command.
Settings settings_in_file(const Path& file);

}  // namespace weft
