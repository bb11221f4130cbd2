#pragma once

#include "weft/hub/client.h"
#include "weft/job/run_state.h"

namespace weft {

/// The folder in which a repository keeps a full checkpoint, as in transformers.
inline constexpr const char* last_checkpoint_folder = "last-checkpoint";
/// Used with `load_best_model_at_end`, when the best checkpoint is not the latest.
inline constexpr const char* best_checkpoint_folder = "best-checkpoint";

/// Identifies the run that saved a checkpoint or a final model, and the step that it had reached.
struct RunMark {
  std::string run;
  int64_t step;

  static RunMark of(const Path& folder);
};

/// A repository's checkpoints, at one commit.
class HubCheckpoints {
 public:
  HubCheckpoints(const std::string& repository, const PushSettings& settings);

  bool has(const char* folder) const;

  /// Fetches only the small files.
  RunMark mark(const char* folder);

  /// Downloads to `output`/checkpoint-`step`, not to the Hub cache, which would keep every
  /// checkpoint.
  void fetch(const char* folder, const Path& output, int64_t step);

 private:
  void fetch_file(const Path& folder, const std::string& name, const Path& into);

  HubClient client_;
  HubListing listing_;
};

}  // namespace weft
