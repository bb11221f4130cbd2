#include "weft/train/step_monitor.h"

#include "weft/base/format.h"
#include "weft/report/caller.h"
#include "weft/train/alarms.h"
#include "weft/train/save_eval_schedule.h"

namespace weft {
namespace {

/// A Python caller draws its own progress bar.
std::optional<int64_t> steps_per_line(const OutputSettings& settings, int64_t total_steps) {
  return caller::exists() && !settings.logging_steps
             ? total_steps
             : steps_in(settings.logging_steps, total_steps);
}

}  // namespace

StepMonitor::StepMonitor(RunFolder& folder, const Job& job, const RunState& state,
                         const ProcessGroup& process_group, const Stopwatch& since_launch)
    : folder_(folder),
      job_(job),
      first_step_(state.progress.step + 1),
      total_steps_(state.schedule.total_steps),
      progress_(first_step_, total_steps_, steps_per_line(job.settings, total_steps_)) {
  if (const auto time = job.settings.training_time) {
    const bool crosses_hosts =
        std::ranges::adjacent_find(process_group.hosts(), std::not_equal_to{}) !=
        process_group.hosts().end();
    limit_.emplace(time->seconds - Dashboards::seconds_to_end(job.settings), since_launch,
                   folder.path(), crosses_hosts);
  }
}

void StepMonitor::report(const StepResult& step_result) {
  folder_.check_claim();
  folder_.record_samples(step_result.metrics.step, step_result.samples);
  MetricsFile& metrics = folder_.metrics();
  metrics.add(step_result.metrics, warn_of_bad_step(step_result, metrics.losses(), job_));
  progress_.add(step_result.metrics);
  last_ = step_result.metrics;
  if (limit_) limit_->note_step(last_.step_time);
}

bool StepMonitor::has_no_time_for(Task task, Saver& saver) {
  if (!limit_) return false;
  const int64_t checkpoint = folder_.checkpoint_bytes();
  const int64_t checkpoints = saver.is_busy() ? 2 : 1;
  if (saver.seconds()) limit_->note_save(checkpoint, *saver.seconds());
  int64_t uploaded = 0;
  if (const Uploader* uploader = folder_.uploader()) {
    if (uploader->bytes_per_second() > 0) limit_->note_upload(uploader->bytes_per_second());
    uploaded = uploader->bytes_at_the_end(checkpoint, folder_.model_bytes());
  }
  const double left =
      limit_->seconds_for_work(checkpoints * checkpoint + folder_.model_bytes(), uploaded);
  if (last_.step < total_steps_) warn_if_too_slow(left);
  if (task == Task::step) return limit_->step_seconds() > left;
  if (evaluation_seconds_) return TimeLimit::slack * *evaluation_seconds_ > left;
  // Evaluating a token costs a third as much as training on it.
  return limit_->step_seconds() * job_.eval.tokens() / (3.0 * last_.tokens) > left;
}

void StepMonitor::warn_if_too_slow(double seconds_left) {
  const double mean_step_seconds = progress_.seconds_per_step();
  // The first step is slower than the rest.
  if (last_.step > first_step_ && (total_steps_ - last_.step) * mean_step_seconds > seconds_left &&
      !std::exchange(has_warned_, true)) {
    log::warn(
        "at this speed training_time ends the run near step {} of {}, before its schedule "
        "does.\nThe same command then resumes it. To finish in one launch, lower --max_steps.",
        format_count(last_.step +
                     static_cast<int64_t>(std::max(0.0, seconds_left / mean_step_seconds))),
        format_count(total_steps_));
  }
}

}  // namespace weft
