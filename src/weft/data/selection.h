#pragma once

#include "weft/data/examples.h"

// Which examples are trained on, and in which rows. These depend on nothing but their arguments,
// not even on the seed. Checkpoints rely on their results, so a change needs a message on resuming.

namespace weft {

struct HeldOut {
  Indices kept;
  Indices held;
};

/// Holds the `count` examples whose ids have the lowest hashes, and all their copies. So an example
/// keeps its side when others come or go. Both lists are in rising order.
HeldOut hold_out(const Examples& examples, int64_t count);

/// How many examples each source gives an epoch, so that they have those shares and each source is
/// seen whole. Weights that would repeat the data beyond reason are an InputError.
Indices mixed_counts(const Indices& sizes, const Numbers& weights);

/// Takes so many from each source, spread evenly among the others'. The sources lie end to end.
Indices mix(const Indices& sizes, const Indices& counts);

/// Best fit, the longest example first. Rows come in the order of their first examples.
Examples pack(const Examples& examples, int64_t row_length);

}  // namespace weft
