#pragma once

#include "weft/settings/entries.h"

// Keys of EasyDeL, transformers and TRL that weft recognizes but has no setting for.

namespace weft {

Names foreign_keys();

/// Returns notes that explain why these entries have no effect; keys with the same reason share a
/// note. Throws one InputError that names all entries that need a feature that weft lacks.
Names review_foreign_keys(const std::vector<Entry>& entries, Command command);

}  // namespace weft
