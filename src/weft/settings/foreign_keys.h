#pragma once

#include "weft/settings/entries.h"

// Keys of EasyDeL, transformers and TRL that weft recognizes but has no setting for.

namespace weft {

Names foreign_keys();

/// A message for each entry that the command cannot honour, and that would change its result.
Names refusals_of_foreign_keys(const std::vector<Entry>& entries, Command command);

/// Says why the other entries are not used.
Names notes_on_foreign_keys(const std::vector<Entry>& entries, Command command);

}  // namespace weft
