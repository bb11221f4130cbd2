#pragma once

#include "weft/base/log.h"
#include "weft/base/stopwatch.h"
#include "weft/report/metrics.h"

namespace weft {

/// Shows training progress. A terminal gets a progress bar, and a line for each tenth of the run.
/// Otherwise there is a line for each tenth, and at most one line per second in between.
class TrainingProgress {
 public:
  /// With `steps_per_line`, only its multiples, the first step and the last step get a line.
  TrainingProgress(int64_t first_step, int64_t total_steps, std::optional<int64_t> steps_per_line);

  void add(const StepMetrics& update);

  /// A moving average over recent steps.
  double seconds_per_step() const { return recent_seconds_ / recent_steps_; }

 private:
  std::string position(int64_t step) const;
  bool gets_line(int64_t step) const;

  int64_t first_step_;
  int64_t total_steps_;
  std::optional<int64_t> steps_per_line_;
  // Exponentially decayed sums, so that the estimates track the current speed.
  double recent_steps_ = 0;
  double recent_tokens_ = 0;
  double recent_seconds_ = 0;
  Stopwatch since_line_;
  std::optional<log::Activity> activity_;
};

/// Prints a line of the start-up summary.
void summarize(std::string_view label, std::string_view text);

/// The summary's lines, each with its label. Thread-safe.
std::vector<std::pair<std::string, std::string>> summary_so_far();

/// An evaluation's loss with its other scores, in one line.
std::string describe_loss(const Evaluation& result);

}  // namespace weft
