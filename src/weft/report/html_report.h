#pragma once

#include "weft/report/tracker.h"

namespace weft {

/// Keeps report.html in the run's folder: its curves, its start-up summary, its warnings and its
/// settings, in one file that loads nothing and runs nothing.
std::unique_ptr<Tracker> make_html_report(RunFacts run);

/// Whether the folder has a report.html, and weft wrote it.
bool has_html_report(const Path& folder);

}  // namespace weft
