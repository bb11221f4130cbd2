#pragma once

#include "weft/checkpoint/checkpoint.h"

namespace weft {

/// A key in a checkpoint's state. Such a checkpoint was saved only as the best so far: it does not
/// count against the limit, and is removed once it is neither the newest nor in `Retention::steps`.
inline constexpr const char* only_as_best_field = "only_as_best";

/// Decides which of a folder's checkpoints to keep.
struct Retention {
  int64_t limit;               ///< keep this many of the newest; 0 keeps all
  std::vector<Path> inputs;    ///< also keep checkpoints that contain one of these paths
  std::vector<int64_t> steps;  ///< also keep the checkpoints of these steps

  bool holds_input(const Path& folder) const;

  /// The checkpoints that weft wrote and may eventually remove, newest first.
  std::vector<Checkpoint> removable_in(const Path& folder) const;

  /// Removes the checkpoints that are not to be kept, except for any files in them that weft did
  /// not write.
  void prune(const Path& folder) const;
};

}  // namespace weft
