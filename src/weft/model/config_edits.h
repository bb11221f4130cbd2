#pragma once

#include "weft/base/json.h"

// transformers 5 keeps all about rotary positions in "rope_parameters". Version 4 passes over that
// field without a word, and would turn by its default theta.

namespace weft {

/// Sets `fields`, whose keys may have dots, under whichever names the config's family reads.
/// If the config is of transformers 5, the result also has the fields of version 4.
Json edit_config(Json config, const Json& fields = Json::object());

/// Throws an InputError for a field of `model_config` that would do nothing, or cannot be followed.
/// `source` is the config without them.
void check_config_fields(const Json& source, const Json& fields);

/// The same model with at least so many positions, unless its maths depend on their number.
Json with_positions(Json config, int64_t positions);

}  // namespace weft
