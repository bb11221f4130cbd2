#pragma once

#include <cstdint>

#include <c10/util/FunctionRef.h>

#include "weft/base/range.h"

// Work is split by sizes and the thread count alone, and partial sums are added in a fixed order,
// so results are reproducible bit for bit.

namespace weft {

/// ATen's thread count, or 1 inside a parallel region.
int64_t free_threads();

/// How many threads are worth waking for `items` that each touch `item_size` numbers; at least 1.
int64_t threads_for(int64_t items, int64_t item_size);

/// Calls `work` in parallel for parts 0 to `parts` - 1, with subnormal numbers flushed to zero.
/// Softmax tails and Adam's variances are full of them, and each costs a hundred cycles on Intel.
void for_each_part(int64_t parts, c10::function_ref<void(int64_t part)> work);

/// Calls `work` in parallel on ranges that together cover `items`.
void for_each_range(int64_t items, int64_t item_size, c10::function_ref<void(Range)> work);

/// Like `even_part`, with every cut at a multiple of `unit`.
inline Range aligned_part(int64_t size, int64_t parts, int64_t index, int64_t unit) {
  const Range units = even_part(divide_up(size, unit), parts, index);
  return {std::min(units.begin * unit, size), std::min(units.end * unit, size)};
}

}  // namespace weft
