#pragma once

#include "weft/settings/settings.h"

namespace weft {

/// From an object, or from text such as `rope_theta=1e6,rope_scaling={type: yarn}`. Throws an
/// InputError that says only what was expected.
ConfigFields parse_config_fields(const Json& value);

}  // namespace weft
