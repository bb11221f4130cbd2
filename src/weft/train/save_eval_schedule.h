#pragma once

#include "weft/job/run_state.h"

namespace weft {

/// `steps_in` for a setting that may be unset.
std::optional<int64_t> steps_in(std::optional<double> steps, int64_t total_steps);

/// When a run evaluates and saves checkpoints, if nothing stops it.
class SaveEvalSchedule {
 public:
  SaveEvalSchedule(const Settings& settings, const RunState& state);

  /// Whether the weights in training are evaluated there. After the last update that is only so
  /// where the best are to be chosen; otherwise the saved model is.
  bool evaluates_at(const Progress& progress) const;

  bool saves_at(const Progress& progress) const;
  bool saves_at_the_end() const { return saves_; }
  bool keeps_best() const { return saves_ && evaluating_.exists(); }
  std::optional<double> interval() const { return interval_; }

  /// The checkpoints that are still to come, at least, whatever the speed.
  int64_t certain_count() const { return certain_count_; }
  /// How many may stay beside the newest: the best one, and that of the plateau's end.
  int64_t spared_count() const { return (keeps_best() ? 1 : 0) + (plateau_end_ ? 1 : 0); }

  /// Such as "every 30m00s and at the end".
  std::string describe() const;
  /// The same for evaluations; empty unless there are any before the end.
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
