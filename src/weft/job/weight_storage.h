#pragma once

#include "weft/model/sharing.h"
#include "weft/model/weight.h"
#include "weft/settings/settings.h"

// What `param_dtype`, `frozen_weights`, an adapter and `optimizer` make a run keep of each weight.

namespace weft {

/// A regex that is bad or matches nothing is an InputError, and so is freezing everything.
WeightStorage weight_storage_of(const Settings& settings, const Architecture& model,
                                Command command);

/// A line for the start-up summary, where some weights are frozen.
void summarize_frozen(const Settings& settings, const Architecture& model);

/// An InputError if the embedding or the head is frozen, since new tokens would then stay
/// untrained.
void require_trained_embedding(const Settings& settings, const Architecture& model,
                               const Names& new_tokens);

/// kByte stands for NF4.
double bytes_per_value(DType type);

int64_t bytes_in_checkpoint(const Settings& settings, const Architecture& model);

}  // namespace weft
