#pragma once

#include "weft/model/sharing.h"
#include "weft/model/weight.h"
#include "weft/settings/settings.h"

// How each weight is stored, given `param_dtype`, `frozen_weights`, the adapter and `optimizer`.

namespace weft {

/// Throws an InputError if a `frozen_weights` regex is invalid or matches nothing, or if all
/// weights are frozen.
WeightStorage weight_storage_of(const Settings& settings, const Architecture& model,
                                Command command);

/// Prints a start-up summary line if some weights are frozen.
void summarize_frozen(const Settings& settings, const Architecture& model);

/// Throws an InputError if there are new tokens and the embedding or the head is frozen.
void require_trained_embedding(const Settings& settings, const Architecture& model,
                               const Names& new_tokens);

int64_t bytes_in_checkpoint(const Settings& settings, const Architecture& model);

}  // namespace weft
