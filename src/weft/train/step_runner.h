#pragma once

#include <functional>

#include "weft/base/profile.h"
#include "weft/base/stopwatch.h"
#include "weft/job/batch_loader.h"
#include "weft/job/run_state.h"
#include "weft/objective/objective.h"
#include "weft/optim/optimizer.h"
#include "weft/report/metrics.h"
#include "weft/train/method.h"
#include "weft/train/utilization.h"

namespace weft {

struct StepResult {
  StepMetrics metrics;
  Rows rows;     ///< of the job's `train`
  Json samples;  ///< see `StepExamples`
};

/// Runs the optimizer steps. Collective: every rank gets the same losses.
class StepRunner {
 public:
  StepRunner(Decoder& decoder, const Job& job, const RunState& state, Method& method,
             const Backend& backend);

  Optimizer& optimizer() { return *optimizer_; }
  /// Empty without the setting `profile`.
  const Profile& profile() const { return profile_; }

  /// Runs the next step and advances `progress`. The weights and the optimizer state do not change
  /// until `before_change` has returned. Returns nothing, and changes nothing, if a signal stops
  /// the sampling.
  std::optional<StepResult> next(Progress& progress, const std::function<void()>& before_change);

  /// Excludes the time since the last step from the next step's time.
  void restart_clock() { stopwatch_.reset(); }

 private:
  /// A step's rows, with the first micro-batch already being copied to the device.
  struct Ahead {
    Rows rows;
    Position after;
    StepExamples taken;
    std::unique_ptr<BatchLoader> loader;
    RankShare share;
    Batch first;
  };

  std::optional<Ahead> look_ahead(const Progress& progress);
  Batch fetch(const Ahead& ahead, size_t index, int64_t step) const;
  std::unique_ptr<Objective> differentiate(Ahead& ahead, int64_t step);

  Decoder& decoder_;
  const Job& job_;
  Method& method_;
  const Backend& backend_;
  Schedule schedule_;
  RowOrder order_;
  std::unique_ptr<Optimizer> optimizer_;
  Utilization utilization_;
  std::optional<Stopwatch> stopwatch_;
  Profile profile_;
  std::optional<Ahead> ahead_;
};

}  // namespace weft
