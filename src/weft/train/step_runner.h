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
  Rows rows;
};

/// Makes a run's updates. All ranks take part, and each gets the same metrics.
class StepRunner {
 public:
  StepRunner(Decoder& decoder, const Job& job, const RunState& state, const Method& method);

  Optimizer& optimizer() { return *optimizer_; }
  /// Empty without the setting `profile`.
  const Profile& profile() const { return profile_; }

  /// Makes the update that follows `progress`, and advances that. The weights and the optimizer's
  /// state stay as they are until `before_change` has returned.
  StepResult next(Progress& progress, const std::function<void()>& before_change);

  /// The time since the last update was no part of the next one.
  void restart_clock() { stopwatch_.reset(); }

 private:
  /// An update's rows, with its first micro-batch on its way to the device.
  struct Ahead {
    Rows rows;
    Position after;
    RankShare share;
    Batch first;
  };

  Ahead look_ahead(const Progress& progress);
  Batch fetch(const RankShare& share, size_t index, int64_t step) const;
  Score differentiate(Ahead& ahead, int64_t step);

  Decoder& decoder_;
  const Job& job_;
  const Method& method_;
  Schedule schedule_;
  RowOrder order_;
  BatchLoader loader_;
  std::unique_ptr<Optimizer> optimizer_;
  Utilization utilization_;
  std::optional<Stopwatch> stopwatch_;
  Profile profile_;
  std::optional<Ahead> ahead_;
};

}  // namespace weft
