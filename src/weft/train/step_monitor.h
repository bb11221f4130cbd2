#pragma once

#include "weft/report/progress.h"
#include "weft/train/run_folder.h"
#include "weft/train/step_runner.h"
#include "weft/train/time_limit.h"

namespace weft {

enum class Task { step, evaluation };

/// Runs on rank 0: reports each step, and tracks the time limit for all ranks.
class StepMonitor {
 public:
  StepMonitor(RunFolder& folder, const Job& job, const RunState& state,
              const ProcessGroup& process_group, const Stopwatch& since_launch);

  void report(const StepResult& step_result);

  void note_evaluation(double seconds) { evaluation_seconds_ = seconds; }

  /// Whether `task` and the save after it would exceed `training_time`. Requires a completed step.
  bool has_no_time_for(Task task, Saver& saver);

 private:
  void warn_if_too_slow(double seconds_left);

  RunFolder& folder_;
  const Job& job_;
  int64_t first_step_;
  int64_t total_steps_;
  TrainingProgress progress_;
  std::optional<TimeLimit> limit_;
  StepMetrics last_{};
  std::optional<double> evaluation_seconds_;
  bool has_warned_ = false;
};

}  // namespace weft
