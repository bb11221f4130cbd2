#pragma once

#include "weft/job/run_state.h"

namespace weft {

/// What a run writes beside its model, and publishes with it. It says which run and step the model
/// is of, also where the checkpoints are gone.
struct ModelRecord {
  RunState state;
  Names files;  ///< the model's

  void write(const Path& folder) const;

  /// Nothing unless the folder holds a record, and all its files.
  static std::optional<ModelRecord> in(const Path& folder);
};

/// The run that saved a final model or a checkpoint; nothing for any other folder.
std::optional<RunState> recorded_run(const Path& folder);

/// The same, but it reads a checkpoint's weights, and refuses them if they are damaged.
std::optional<RunState> checked_run(const Path& folder);

/// The settings of the run that saved `folder`, with paths that hold in this working folder.
Settings recorded_settings(const Path& folder, const RunState& run);

bool was_trained_on_pairs(const Path& folder, const RunState& run);

/// A run's folder stands for its newest weights: a checkpoint's, unless the model is as new.
Path newest_weights_in(const Path& folder);

/// The same, but it refuses a checkpoint that it picks if that is damaged.
Path checked_newest_weights_in(const Path& folder);

}  // namespace weft
