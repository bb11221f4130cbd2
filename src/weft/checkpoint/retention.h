#pragma once

#include "weft/checkpoint/checkpoint.h"

namespace weft {

/// Marks the state of a checkpoint that does not count against the limit, and goes once it is
/// neither the newest nor named.
inline constexpr const char* only_as_best_field = "only_as_best";

/// Which of a folder's checkpoints stay.
struct Retention {
  int64_t limit;               ///< the newest so many; 0 is all
  std::vector<Path> inputs;    ///< and those that hold one of these
  std::vector<int64_t> steps;  ///< and these

  bool holds_input(const Path& folder) const;

  /// Those that weft wrote and may remove in time, the newest first.
  std::vector<Checkpoint> removable_in(const Path& folder) const;

  /// Removes the others, but for any files in them that weft did not write.
  void prune(const Path& folder) const;
};

}  // namespace weft
