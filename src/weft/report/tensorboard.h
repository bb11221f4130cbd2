#pragma once

#include "weft/report/tracker.h"

namespace weft {

/// Writes an event file in `folder`. It takes the place of those that the run in `run_folder` wrote
/// there before, which may hold updates that a resume has taken back.
std::unique_ptr<Tracker> make_event_file(const Path& folder, const Path& run_folder);

/// Takes back what that run has written there, as far as it can.
void empty_event_files(const Path& folder, const Path& run_folder);

}  // namespace weft
