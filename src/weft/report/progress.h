#pragma once

#include "weft/base/log.h"
#include "weft/base/stopwatch.h"
#include "weft/report/metrics.h"

namespace weft {

/// Training's progress: on a terminal a bar under a line for each tenth of the run, elsewhere
/// plain lines, at least for each tenth and at most one a second in between.
class TrainingProgress {
 public:
  /// With `steps_per_line`, there are lines for its multiples, the first and the last alone.
  TrainingProgress(int64_t first_step, int64_t total_steps, std::optional<int64_t> steps_per_line);

  void add(const StepMetrics& update);

  /// How long an update has taken of late.
  double seconds_per_step() const { return recent_seconds_ / recent_steps_; }

 private:
  std::string position(int64_t step) const;
  bool gets_line(int64_t step) const;

  int64_t first_step_;
  int64_t total_steps_;
  std::optional<int64_t> steps_per_line_;
  // Sums that forget, so that the estimates follow the machine.
  double recent_steps_ = 0;
  double recent_tokens_ = 0;
  double recent_seconds_ = 0;
  Stopwatch since_line_;
  std::optional<log::Activity> activity_;
};

/// A line of the start-up summary.
void summarize(std::string_view label, std::string_view text);

/// Those lines, each with its label. Any thread may ask.
std::vector<std::pair<std::string, std::string>> summary_so_far();

/// Those that a line of progress shows, each after two spaces.
std::string describe_further(const FurtherMetrics& metrics);

}  // namespace weft
