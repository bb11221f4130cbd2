#pragma once

#include "weft/model/architecture.h"
#include "weft/model/weight.h"
#include "weft/settings/settings.h"

namespace weft {

Keeping keeping_of(const Settings& settings, const Architecture& model, Command command);

}  // namespace weft
