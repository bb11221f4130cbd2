#pragma once

#include "weft/report/tracker.h"

namespace weft {

/// Writes a TensorBoard event file in `folder`. It replaces the files that the run in `run_folder`
/// wrote there before, which may hold steps that a resume has rolled back.
std::unique_ptr<Tracker> make_event_file(const Path& folder, const Path& run_folder);

/// Empties the event files that the run in `run_folder` wrote in `folder`, ignoring errors.
void empty_event_files(const Path& folder, const Path& run_folder);

}  // namespace weft
