#pragma once

#include "weft/base/stopwatch.h"
#include "weft/report/wandb.h"
#include "weft/settings/settings.h"

namespace weft {

/// Everything that receives a run's metrics: report.html, the `report_to` targets, and a Python
/// caller. Only the Python caller can stop or slow the run.
class Dashboards {
 public:
  Dashboards(const Settings& settings, const Stopwatch& since_launch);
  /// Waits for the remote dashboards to finish.
  ~Dashboards();
  Dashboards(const Dashboards&) = delete;
  Dashboards& operator=(const Dashboards&) = delete;

  /// The seconds that `training_time` must reserve for the dashboards to finish.
  static double seconds_to_end(const Settings& settings);

  void begin(RunFacts run);
  void add(const Json& line) const;

  /// `status` is as in status.json. Only the first call after `begin` counts.
  void end(const std::string& status);

 private:
  Stopwatch since_launch_;
  double time_limit_;
  double seconds_to_end_;
  std::optional<Path> event_folder_;
  std::optional<WandbRun> wandb_;
  std::vector<TrackerThread> trackers_;
  bool has_begun_ = false;
};

}  // namespace weft
