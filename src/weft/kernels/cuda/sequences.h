#pragma once

#include "weft/kernels/kernels.h"

namespace weft {

/// A mask as libtorch's variable-length kernels take it: sequences in which the last query sees all
/// keys, and each query before it one fewer. Tokens that see nothing or are not seen are left out.
struct Sequences {
  /// By flat indices into [rows, tokens]. There are at least as many keys as queries, and one
  /// query.
  struct Sequence {
    Range queries;
    Range keys;
  };

  std::vector<Sequence> list;
  /// The most keys that a query sees, where the window hides any.
  std::optional<int64_t> window;
};

/// Works on the host alone. Nothing for a mask that has no such form; those of training, of a
/// ring's stripes and of a cache all have it. It looks only at the places and the window.
std::optional<Sequences> as_sequences(const AttentionMask& mask);

}  // namespace weft
