#pragma once

#include "weft/train/run_state.h"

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

}  // namespace weft
