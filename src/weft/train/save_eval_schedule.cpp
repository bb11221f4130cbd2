#include "weft/train/save_eval_schedule.h"

#include <fmt/ranges.h>

#include "weft/base/format.h"

namespace weft {
namespace {

std::string and_at_the_end(const Names& times) {
  return times.empty() ? "at the end" : fmt::format("{} and at the end", fmt::join(times, ", "));
}

}  // namespace

std::optional<int64_t> steps_in(std::optional<double> steps, int64_t total_steps) {
  return steps ? std::optional(steps_in(*steps, total_steps)) : std::nullopt;
}

bool SaveEvalSchedule::Interval::falls_on(const Progress& progress) const {
  return (steps && progress.step % *steps == 0) ||
         (by_epoch && progress.position.row == 0 && progress.position.iteration == 0);
}

Names SaveEvalSchedule::Interval::describe() const {
  Names times;
  if (steps) times.push_back("every " + (*steps == 1 ? "step" : counted(*steps, "step")));
  if (by_epoch) times.emplace_back("every epoch");
  return times;
}

SaveEvalSchedule::SaveEvalSchedule(const Settings& settings, const RunState& state)
    : total_steps_(state.schedule.total_steps),
      evaluates_first_(settings.eval_on_start),
      takes_best_(settings.load_best_model_at_end),
      saves_(settings.save_strategy != "no" || takes_best_),
      evaluating_{steps_in(settings.eval_steps, total_steps_), settings.eval_strategy == "epoch"},
      saving_{steps_in(settings.save_steps, total_steps_), settings.save_strategy == "epoch"} {
  constexpr double usual_interval = 30 * 60;
  if (!saves_) return;
  if (settings.save_interval) {
    interval_ = settings.save_interval->seconds;
  } else if (settings.save_strategy == "steps" && !saving_.exists()) {
    interval_ = usual_interval;
  }
  const int64_t start = state.schedule.decay_start;
  if (start > 0 && start < total_steps_ && (interval_ || saving_.exists())) plateau_end_ = start;
  const int64_t done = state.progress.step;
  if (done == total_steps_) return;
  const auto [steps, by_epoch] = saving_;
  const int64_t epoch =
      divide_up(state.data.examples, state.rows_per_step) * settings.num_iterations;
  certain_count_ = std::max(steps ? divide_up(total_steps_, *steps) - done / *steps : 1,
                            by_epoch ? divide_up(total_steps_ - done, epoch) : 1);
}

bool SaveEvalSchedule::evaluates_at(const Progress& progress) const {
  if (progress.step == 0) return evaluates_first_;
  return progress.step == total_steps_ ? takes_best_ : evaluating_.falls_on(progress);
}

bool SaveEvalSchedule::saves_at(const Progress& progress) const {
  return saving_.falls_on(progress) || progress.step == plateau_end_;
}

std::string SaveEvalSchedule::describe() const {
  if (!saves_) return "only if the run is stopped";
  Names times = saving_.describe();
  if (interval_) times.push_back("every " + format_duration(*interval_));
  if (keeps_best()) times.emplace_back("at the best evaluation");
  if (plateau_end_) times.emplace_back("before the decay");
  return and_at_the_end(times);
}

std::string SaveEvalSchedule::describe_evaluations() const {
  Names times = evaluating_.describe();
  if (evaluates_first_) times.insert(times.begin(), "at the start");
  return times.empty() ? "" : and_at_the_end(times);
}

}  // namespace weft
