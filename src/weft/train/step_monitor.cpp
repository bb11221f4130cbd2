#include "weft/train/step_monitor.h"

#include "weft/base/format.h"
#include "weft/report/caller.h"
#include "weft/train/alarms.h"
#include "weft/train/save_eval_schedule.h"

namespace weft {
namespace {

/// A caller draws a bar of its own.
std::optional<int64_t> steps_per_line(const Settings& settings, int64_t updates) {
  return caller::exists() && !settings.logging_steps ? updates
                                                     : updates_in(settings.logging_steps, updates);
}

}  // namespace

Supervisor::Supervisor(RunFolder& folder, const Job& job, const RunState& state, const Team& team,
                       const Stopwatch& since_launch)
    : folder_(folder),
      job_(job),
      first_step_(state.progress.step + 1),
      updates_(state.schedule.updates),
      progress_(first_step_, updates_, steps_per_line(job.settings, updates_)) {
  if (const auto time = job.settings.training_time) {
    const bool crosses_hosts =
        std::ranges::adjacent_find(team.hosts(), std::not_equal_to{}) != team.hosts().end();
    limit_.emplace(time->seconds - Dashboards::seconds_to_end(job.settings), since_launch,
                   folder.path(), crosses_hosts);
  }
}

void Supervisor::report(const Update& update) {
  folder_.check_claim();
  MetricsFile& metrics = folder_.metrics();
  metrics.add(update.metrics, raise_alarms(update, metrics.losses(), job_));
  progress_.add(update.metrics);
  last_ = update.metrics;
  if (limit_) limit_->note_update(last_.step_time);
}

bool Supervisor::has_no_time_for(Task task, Saver& saver) {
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
  if (last_.step < updates_) warn_of_pace(left);
  if (task == Task::update) return limit_->update_seconds() > left;
  if (evaluation_seconds_) return TimeLimit::slack * *evaluation_seconds_ > left;
  // A token costs an evaluation a third of what it costs an update.
  return limit_->update_seconds() * job_.eval.tokens() / (3.0 * last_.tokens) > left;
}

void Supervisor::warn_of_pace(double seconds_left) {
  const double pace = progress_.seconds_per_update();
  // The first update is slower than the rest.
  if (last_.step > first_step_ && (updates_ - last_.step) * pace > seconds_left &&
      !std::exchange(has_warned_, true)) {
    log::warn(
        "at this pace training_time ends the run near step {} of {}, before its schedule does.\n"
        "The same command then goes on. To finish in one launch, lower --max_steps.",
        format_count(last_.step + static_cast<int64_t>(std::max(0.0, seconds_left / pace))),
        format_count(updates_));
  }
}

}  // namespace weft
