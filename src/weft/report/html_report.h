#pragma once

#include "weft/report/tracker.h"

namespace weft {

/// Keeps report.html in the run's folder: its curves, its start-up summary, its warnings and its
/// settings, in one file that loads nothing and runs nothing.
std::unique_ptr<Tracker> make_html_report(RunFacts run);

}  // namespace weft
