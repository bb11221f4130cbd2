#pragma once

#include "weft/settings/reading.h"

namespace weft {

/// Folds the settings that stand for another one into it, and settles those that bear on each
/// other. A contradiction is an InputError. Reading the result again changes nothing.
void combine_related_keys(Reading& reading, Command command);

}  // namespace weft
