#pragma once

#include "weft/base/json.h"

// transformers 5 keeps all RoPE settings in "rope_parameters". Version 4 silently ignores that
// field, and would use its default theta.

namespace weft {

/// Sets `fields`, whose keys may have dots, under whichever names the config's family reads.
/// If transformers 5 wrote the config, the result also has the fields of version 4.
Json edit_config(Json config, const Json& fields = Json::object());

/// Throws an InputError for a field of `model_config` that would have no effect, or is unsupported.
/// `whole` is the config before the overrides.
void check_config_fields(const Json& whole, const Json& given);

/// Raises the config's maximum position to `positions`, unless that would change the model's
/// outputs.
Json with_positions(Json config, int64_t positions);

}  // namespace weft
