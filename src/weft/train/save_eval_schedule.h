#pragma once

#include "weft/job/run_state.h"

namespace weft {

/// `steps_in` for a setting that may be unset.
std::optional<int64_t> steps_in(std::optional<double> steps, int64_t total_steps);

/// When a run evaluates and saves checkpoints, if nothing stops it.
class SaveEvalSchedule {
 public:
  SaveEvalSchedule(const Settings& settings, const RunState& state);

  /// Whether to evaluate the training weights at this step. After the last step, that happens only
  /// with `load_best_model_at_end`; otherwise the saved model is evaluated instead.
  bool evaluates_at(const Progress& progress) const;

  bool saves_at(const Progress& progress) const;
  bool saves_at_the_end() const { return saves_; }
  bool keeps_best() const { return saves_ && evaluating_.exists(); }
  std::optional<double> interval() const { return interval_; }

  /// The minimum number of checkpoints still to be saved, however fast the run is.
  int64_t certain_count() const { return certain_count_; }
  /// How many extra checkpoints may be kept: the best one, and the one from before the wsd decay.
  int64_t spared_count() const { return (keeps_best() ? 1 : 0) + (plateau_end_ ? 1 : 0); }

  /// Such as "every 30m00s and at the end".
  std::string describe() const;
  /// Like `describe`, for evaluations. Empty if there are none before the end.
  std::string describe_evaluations() const;

 private:
  struct Interval {
    std::optional<int64_t> steps;
    bool by_epoch = false;

    bool exists() const { return steps || by_epoch; }
    bool falls_on(const Progress& progress) const;
    Names describe() const;
  };

  int64_t total_steps_;
  bool evaluates_first_;
  bool takes_best_;
  bool saves_;
  Interval evaluating_;
  Interval saving_;
  std::optional<double> interval_;
  std::optional<int64_t> plateau_end_;  ///< a longer run would be the same up to here
  int64_t certain_count_ = 0;
};

}  // namespace weft
