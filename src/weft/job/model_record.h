#pragma once

#include "weft/job/run_state.h"

namespace weft {

/// The record that a run saves and uploads with its final model. It identifies the model's run and
/// step, even after the checkpoints are deleted.
struct ModelRecord {
  RunState state;
  Names files;  ///< the model's files

  void write(const Path& folder) const;

  /// Empty unless the folder holds a record and all the files that it lists.
  static std::optional<ModelRecord> in(const Path& folder);
};

/// The run that saved a final model or a checkpoint. Empty for any other folder.
std::optional<RunState> recorded_run(const Path& folder);

/// Like `recorded_run`, but also verifies a checkpoint's weights, and rejects damaged ones.
std::optional<RunState> checked_run(const Path& folder);

/// The settings of the run that saved `folder`, with paths that are valid in the current directory.
Settings recorded_settings(const Path& folder, const RunState& run);

bool was_trained_on_pairs(const Path& folder, const RunState& run);

/// Resolves a run's folder to its newest weights: the newest checkpoint, or the folder itself if
/// the final model is at least as new.
Path newest_weights_in(const Path& folder);

/// Like `newest_weights_in`, but rejects the chosen checkpoint if it is damaged.
Path checked_newest_weights_in(const Path& folder);

}  // namespace weft
