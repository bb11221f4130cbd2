#pragma once

#include "weft/data/examples.h"

// Chooses the examples to train on, and packs them into rows. These functions depend only on their
// arguments, not even on the seed. Checkpoints rely on their results, so any change must be
// reported to users who resume.

namespace weft {

struct HeldOut {
  Indices kept;
  Indices held;
};

/// Holds out the `count` examples whose ids have the lowest hashes, and all their duplicates. So an
/// example stays in its split when others are added or removed. Both lists are in ascending order.
HeldOut hold_out(const Examples& examples, int64_t count);

/// The examples that differ from all earlier ones, in ascending order.
Indices distinct(const Examples& examples);

/// How many examples each source contributes per epoch, so that the shares match `weights` and
/// every example is seen, or without `may_repeat` none is seen twice. Weights that would repeat the
/// data excessively are an InputError.
Indices mixed_counts(const Indices& sizes, const Numbers& weights, bool may_repeat = true);

/// Takes `counts[i]` examples from source i, and interleaves the sources evenly. The result indexes
/// the concatenated sources.
Indices mix(const Indices& sizes, const Indices& counts);

/// Best-fit-decreasing packing. Rows are ordered by their first example.
Examples pack(const Examples& examples, int64_t row_length);

}  // namespace weft
