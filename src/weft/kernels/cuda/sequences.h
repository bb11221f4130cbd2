#pragma once

#include "weft/kernels/kernels.h"

namespace weft {

/// A mask as libtorch's variable-length kernels take it: sequences in which the last query sees all
/// keys, and each query before it one fewer. Tokens that see nothing or are not seen are left out.
struct Sequences {
  /// Flat indices into [rows, tokens]. There is at least one query, and at least as many keys.
  struct Sequence {
    Range queries;
    Range keys;
  };

  std::vector<Sequence> list;
  /// The most keys that a query sees, where the window hides any.
  std::optional<int64_t> window;
  /// False if every query sees all its sequence's keys, which may then be fewer than the queries.
  /// Ring attention has such blocks where the ranks hold runs of tokens.
  bool is_causal = true;
};

/// Runs on the host, and looks only at the positions and the window. Returns nullopt for a mask
/// that has no such form; the masks of training, ring attention and a key-value cache all have it.
std::optional<Sequences> as_sequences(const AttentionMask& mask);

}  // namespace weft
