#pragma once

#include "weft/settings/settings.h"

namespace weft {

/// Tracks a run's best evaluation by `metric_for_best_model`. The earliest wins a tie.
class BestEvaluation {
 public:
  explicit BestEvaluation(const EvalSettings& settings);

  /// Takes a line of metrics.jsonl, and returns whether it is the new best.
  bool offer(const Json& line);

  /// 0 while there is none.
  int64_t step() const { return step_; }

  /// The latest evaluations in a row that did not beat the best by `early_stopping_threshold`.
  int64_t without_gain() const { return without_gain_; }

  /// The metric's name in metrics.jsonl, such as eval_loss.
  const std::string& field() const { return field_; }

  /// Such as "eval_loss 1.234".
  std::string describe() const;

 private:
  std::string field_;
  bool greater_is_better_;
  double threshold_;
  int64_t without_gain_ = 0;
  int64_t step_ = 0;
  double value_ = 0;
};

}  // namespace weft
