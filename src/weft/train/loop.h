#pragma once

#include "weft/base/stopwatch.h"
#include "weft/train/run_folder.h"

namespace weft {

/// A run that its caller in Python stops is out of time too.
enum class Ending { finished, out_of_time, signalled };

struct Outcome {
  Ending ending;
  int64_t step;
  std::string profile;  ///< a table, if the settings ask for it
};

/// Trains from the start to an ending, and saves what that calls for. All ranks take part, and all
/// but the first pass no folder.
Outcome run_training(const JobSetup& setup, const Job& job, const Start& start, RunFolder* folder,
                     const Stopwatch& since_launch);

}  // namespace weft
