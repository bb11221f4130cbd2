#pragma once

#include "weft/settings/settings.h"

namespace weft {

/// The best of a run's evaluations by `metric_for_best_model`; of equals, the first.
class BestEvaluation {
 public:
  explicit BestEvaluation(const Settings& settings);

  /// Takes a line of metrics.jsonl, and returns whether it is the new best.
  bool offer(const Json& line);

  /// 0 while there is none.
  int64_t step() const { return step_; }

  /// Such as "eval_loss 1.234".
  std::string describe() const;

 private:
  std::string field_;
  bool greater_is_better_;
  int64_t step_ = 0;
  double value_ = 0;
};

}  // namespace weft
