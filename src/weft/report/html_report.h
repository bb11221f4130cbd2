#pragma once

#include "weft/report/tracker.h"

namespace weft {

/// Maintains report.html in the run's folder: the curves, start-up summary, warnings and settings,
/// in one file with no scripts and no external resources.
std::unique_ptr<Tracker> make_html_report(RunFacts run);

/// Whether the folder has a report.html, and weft wrote it.
bool has_html_report(const Path& folder);

}  // namespace weft
