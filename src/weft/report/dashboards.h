#pragma once

#include "weft/report/wandb.h"
#include "weft/settings/settings.h"

namespace weft {

/// All who follow a run's metrics: report.html, those of `report_to`, and a caller in Python. None
/// but the last can stop or slow the run.
class Dashboards {
 public:
  explicit Dashboards(const Settings& settings);
  /// Waits for those that are across the network.
  ~Dashboards();
  Dashboards(const Dashboards&) = delete;
  Dashboards& operator=(const Dashboards&) = delete;

  void begin(RunFacts run);
  void add(const Json& line) const;

  /// `status` is as in status.json. Only the first call after `begin` counts.
  void end(const std::string& status);

 private:
  std::optional<Path> event_folder_;
  std::optional<WandbRun> wandb_;
  std::vector<TrackerThread> trackers_;
  bool has_begun_ = false;
};

}  // namespace weft
