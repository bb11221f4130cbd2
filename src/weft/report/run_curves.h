#pragma once

#include "weft/report/best_evaluation.h"
#include "weft/report/chart.h"

namespace weft {

/// The metrics of one run that reports draw.
class RunCurves {
 public:
  /// Only evaluations after `last_restart` can be the best.
  RunCurves(const EvalSettings& settings, int64_t last_restart)
      : best_(settings), last_restart_(last_restart) {}

  /// Takes a line of metrics.jsonl.
  void add(const Json& line);

  /// By its name in metrics.jsonl. It has no points if the run lacks that metric.
  Curve curve(const std::string& name) const;

  const BestEvaluation& best() const { return best_; }

 private:
  std::map<std::string, std::vector<Curve::Point>> points_;
  BestEvaluation best_;
  int64_t last_restart_;
};

/// A chart for each metric. One run has its training and evaluation curves together. Several have
/// them apart, in the CSS classes run0, run1 and so on.
std::string draw_charts(std::span<const RunCurves> runs);

/// `run_name` if the user gave one, or else the name of the run's folder.
std::string title_of_run(const Settings& settings, const Path& folder);

}  // namespace weft
