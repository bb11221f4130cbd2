#pragma once

#include "weft/settings/entries.h"

// Keys of EasyDeL, transformers and TRL that weft knows, and has no setting for.

namespace weft {

Names foreign_keys();

/// The lines that say why these entries change nothing; keys with one reason share a line. Entries
/// that ask the command for what weft lacks are an InputError, which names them all.
Names review_foreign_keys(const std::vector<Entry>& entries, Command command);

}  // namespace weft
