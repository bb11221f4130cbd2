#pragma once

#include "weft/hub/client.h"
#include "weft/job/run_state.h"

namespace weft {

/// Where a repository keeps a whole checkpoint, as with transformers.
inline constexpr const char* last_checkpoint_folder = "last-checkpoint";
/// With `load_best_model_at_end`, where the best is an earlier one.
inline constexpr const char* best_checkpoint_folder = "best-checkpoint";

/// Which run a checkpoint or a final model is of, and how far that had come.
struct RunMark {
  std::string run;
  int64_t step;

  static RunMark of(const Path& folder);
};

/// A repository's checkpoints, at one commit.
class HubCheckpoints {
 public:
  HubCheckpoints(const std::string& repository, const Settings& settings);

  bool has(const char* folder) const;

  /// Fetches only the small files.
  RunMark mark(const char* folder);

  /// As `output`/checkpoint-`step`. In the cache, every checkpoint would stay for good.
  void fetch(const char* folder, const Path& output, int64_t step);

 private:
  void fetch_file(const Path& folder, const std::string& name, const Path& into);

  HubClient client_;
  HubListing listing_;
};

}  // namespace weft
