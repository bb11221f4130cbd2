#include "weft/settings/schedule_plan.h"

#include <cmath>

#include <fmt/ranges.h>

#include "weft/base/error.h"

namespace weft {
namespace {

constexpr double usual_decay_share = 0.1;

/// Reads `lr_scheduler_kwargs`, and tracks the names that were read so as to reject the rest.
class SchedulerOptions {
 public:
  explicit SchedulerOptions(const Settings& settings) : settings_(settings) {}

  std::optional<double> number(const std::string& name, double most = 1e15) {
    const Json value = take(name);
    if (value.is_null()) return std::nullopt;
    if (value.is_number() && value >= 0 && value <= most) return value.get<double>();
    reject("{} in lr_scheduler_kwargs is {}; expected a number from 0 to {:g}.", name,
           describe(value), most);
  }

  Decay curve(const std::string& name, Decay usual) {
    const Json value = take(name);
    if (value.is_null()) return usual;
    if (value == "linear") return Decay::linear;
    if (value == "cosine") return Decay::cosine;
    if (value == "1-sqrt") return Decay::one_minus_sqrt;
    reject("{} in lr_scheduler_kwargs is {}; expected linear, cosine or 1-sqrt.", name,
           describe(value));
  }

  void refuse_the_rest() const {
    for (const auto& [name, value] : settings_.lr_scheduler_kwargs.values.items()) {
      if (std::ranges::count(known_, name) > 0) continue;
      reject(
          "lr_scheduler_kwargs has {}, which a {} schedule does not take.\nIt takes {}. "
          "--lr_scheduler_kwargs '{{}}' leaves them all out.",
          name, settings_.scheduler, fmt::join(known_, ", "));
    }
  }

 private:
  Json take(const std::string& name) {
    known_.push_back(name);
    return settings_.lr_scheduler_kwargs.values.value(name, Json());
  }

  const Settings& settings_;
  Names known_;
};

double end_rate(const Settings& settings, SchedulerOptions& options, double peak) {
  std::string source = "learning_rate_end";
  double end = settings.learning_rate_end;
  for (const std::string name : {"min_lr", "min_lr_rate", "min_lr_ratio"}) {
    const bool is_share = name != "min_lr";
    const std::optional<double> value = is_share ? options.number(name, 1) : options.number(name);
    if (!value) continue;
    const double rate = is_share ? *value * peak : *value;
    if (end != 0 && std::abs(rate - end) > 1e-9 * end) {
      reject("{} and {} in lr_scheduler_kwargs give different end rates. Give one of the two.",
             source, name);
    }
    source = name;
    end = rate;
  }
  if (settings.scheduler == "constant" && end != 0 && end != peak) {
    reject(
        "the end rate is {:g} by {}, but a constant schedule does not decay. Try --scheduler "
        "linear.",
        end, source);
  }
  if (end > peak)
    reject("{} is {:g}, above the learning_rate of {:g}. Lower it.", source, end, peak);
  return end;
}

void add_plateau(Schedule& schedule, const Settings& settings, SchedulerOptions& options) {
  const std::optional<double> steps = options.number("num_decay_steps");
  if (steps && settings.decay_steps && steps != settings.decay_steps) {
    reject("decay_steps is {}, and num_decay_steps in lr_scheduler_kwargs {}. Give one of the two.",
           *settings.decay_steps, *steps);
  }
  schedule.has_plateau = true;
  schedule.decay = options.curve("decay_type", Decay::cosine);
  schedule.warmup = options.curve("warmup_type", Decay::linear);
  schedule.decay_steps = steps_in(steps.value_or(settings.decay_steps.value_or(usual_decay_share)),
                                  schedule.total_steps);
  const std::optional<double> stable = options.number("num_stable_steps");
  schedule.decay_start = stable ? schedule.warmup_steps + steps_in(*stable, schedule.total_steps)
                                : schedule.total_steps - schedule.decay_steps;
}

}  // namespace

Schedule plan_schedule(const Settings& settings, int64_t total_steps) {
  SchedulerOptions options(settings);
  const double warmup = settings.warmup_steps;
  Schedule schedule{.peak = *settings.learning_rate,
                    .end = end_rate(settings, options, *settings.learning_rate),
                    .warmup_steps = steps_in(warmup < 1 ? warmup : std::floor(warmup), total_steps),
                    .total_steps = total_steps};
  if (settings.scheduler == "wsd") {
    add_plateau(schedule, settings, options);
  } else if (settings.decay_steps) {
    reject("decay_steps is for the wsd schedule, and this one is {}. Try --scheduler wsd.",
           settings.scheduler);
  } else if (settings.scheduler != "linear") {
    schedule.decay = settings.scheduler == "cosine" ? Decay::cosine : Decay::constant;
  }
  if (schedule.decay == Decay::cosine) {
    schedule.cycles = options.number("num_cycles").value_or(schedule.cycles);
  }
  options.refuse_the_rest();
  return schedule;
}

}  // namespace weft
