#pragma once

#include "weft/base/stopwatch.h"
#include "weft/report/wandb.h"
#include "weft/settings/settings.h"

namespace weft {

/// All who follow a run's metrics: report.html, those of `report_to`, and a caller in Python. None
/// but the last can stop or slow the run.
class Dashboards {
 public:
  Dashboards(const Settings& settings, const Stopwatch& since_launch);
  /// Waits for those that are across the network.
  ~Dashboards();
  Dashboards(const Dashboards&) = delete;
  Dashboards& operator=(const Dashboards&) = delete;

  /// What `training_time` must leave for them.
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
