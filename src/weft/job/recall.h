#pragma once

#include "weft/settings/settings.h"

namespace weft {

/// The resumed run's values for settings that the command leaves unset: `chat_template_time`,
/// `save_total_limit` and, for a run saved by the first release, `max_length` and
/// `completion_only_loss`. They are needed to tokenize the data, which happens before a checkpoint
/// is chosen.
Json recall_settings(const Settings& settings);

void apply_recalled(const Json& recalled, Settings& settings);

/// Reads the settings in a YAML file, without a command's validation and notes.
Settings settings_in_file(const Path& file);

}  // namespace weft
