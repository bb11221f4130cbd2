#pragma once

#include <vector>

#include "weft/base/range.h"
#include "weft/kernels/kernels.h"

// The query heads that share a key-value head are processed together. A "column" is one query of
// one such head, numbered query × group + head in the group. A tile of columns spans few queries,
// so little work is wasted on the causal diagonal, and a single query still fills several SIMD
// lanes.

namespace weft {

inline constexpr int64_t tile_columns = 64;

/// Adjacent columns of one segment, and the keys that any of them sees.
struct QueryTile {
  Range columns;
  Range keys;
};

/// A unit of work for one thread: adjacent tiles of one segment and key-value head, and the keys
/// that any of them sees.
struct AttentionShare {
  int64_t row = 0;
  int64_t kv_head = 0;
  std::vector<QueryTile> tiles;
  Range keys;
};

struct AttentionPlan {
  int64_t group = 1;  ///< query heads per key-value head
  /// [rows][queries]: the keys that each query sees.
  std::vector<std::vector<Range>> visible;
  /// Each thread's shares; the threads get nearly equal cost.
  std::vector<std::vector<AttentionShare>> threads;
};

/// Throws if a segment's tokens are not contiguous, or if its key positions decrease.
AttentionPlan plan_attention(const AttentionMask& mask, int64_t heads, int64_t kv_heads);

}  // namespace weft
