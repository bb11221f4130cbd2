#pragma once

#include "weft/base/stopwatch.h"
#include "weft/reward/task_environment.h"
#include "weft/train/run_folder.h"

namespace weft {

/// `out_of_time` also covers a run that its Python caller stops.
enum class Ending { finished, out_of_time, signalled };

struct Outcome {
  Ending ending;
  int64_t step;
  std::string profile;  ///< a table, if the settings ask for it
  /// The run has not begun, and needs another `Start`, chosen with `Verify::all`.
  bool has_damaged_checkpoint = false;
};

/// Collective. Trains from `start` until the run finishes or is stopped, and saves accordingly.
/// `folder` and `task` are null on all ranks except rank 0.
Outcome run_training(const JobSetup& setup, const Job& job, const Start& start, RunFolder* folder,
                     const TaskEnvironment* task, const Stopwatch& since_launch);

}  // namespace weft
