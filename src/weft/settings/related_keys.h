#pragma once

#include "weft/settings/reading.h"

namespace weft {

/// Converts settings that stand for another setting (such as `bf16` for `dtype`), and resolves
/// settings that interact. Returns a message for each contradiction. Parsing the result again
/// changes nothing.
[[nodiscard]] Names combine_related_keys(Reading& reading, Command command);

}  // namespace weft
