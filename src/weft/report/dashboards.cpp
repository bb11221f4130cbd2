#include "weft/report/dashboards.h"

#include <cmath>

#include "weft/base/log.h"
#include "weft/base/redaction.h"
#include "weft/report/caller.h"
#include "weft/report/html_report.h"
#include "weft/report/tensorboard.h"
#include "weft/settings/setting_info.h"
#include "weft/weights/file_names.h"

namespace weft {
namespace {

constexpr const char* own_event_folder = "tensorboard";

/// Dashboards get shared, and a path can reveal users, projects and machines.
void hide_folders(RunFacts& run) {
  std::error_code unknown;
  run.private_folders = {expand_home("~"), std::filesystem::current_path(unknown)};
  const auto hide = [&](Json& value) {
    if (!value.is_string()) return;
    if (const Path path = value.get<std::string>(); path.is_absolute())
      run.private_folders.push_back(path);
    value = without_folder(value);
  };
  for (const auto& [key, value] : run.settings.items()) {
    if (!find_setting(key)->is_path) continue;
    for (Json& item : value) hide(item);
  }
  // Matches the origin in a Hub checkpoint, so that W&B's run id survives a resume from the Hub.
  run.origin = without_folder(run.origin);
}

}  // namespace

Dashboards::Dashboards(const Settings& settings, const Stopwatch& since_launch)
    : since_launch_(since_launch),
      time_limit_(settings.training_time ? settings.training_time->seconds : INFINITY),
      seconds_to_end_(seconds_to_end(settings)) {
  if (std::ranges::count(settings.report_to, "tensorboard") > 0) {
    event_folder_ = settings.logging_dir.empty() ? Path(settings.output_dir) / own_event_folder
                                                 : Path(settings.logging_dir);
  }
  try {
    if (std::ranges::count(settings.report_to, "wandb") > 0) wandb_.emplace();
  } catch (const std::runtime_error& error) {
    log::warn("the run continues without Weights & Biases: {}", error.what());
  }
}

Dashboards::~Dashboards() {
  end("failed");
  const double left = time_limit_ - since_launch_.seconds() - 1;  // 1 s for start-up and exit
  if (wandb_ && has_begun_) wandb_->wait(std::max(left, seconds_to_end_));
}

double Dashboards::seconds_to_end(const Settings& settings) {
  if (!settings.training_time || std::ranges::count(settings.report_to, "wandb") == 0) return 0;
  return std::min(settings.training_time->seconds / 4, 15.0);
}

void Dashboards::begin(RunFacts run) {
  has_begun_ = true;
  hide_folders(run);
  if (wandb_) wandb_->begin(run);
  const std::string earlier = std::exchange(run.earlier_lines, {});
  trackers_.emplace_back(report_file, earlier, [run] { return make_html_report(run); });
  if (event_folder_) {
    trackers_.emplace_back(
        "TensorBoard's events", earlier,
        [folder = *event_folder_, own = run.folder] { return make_event_file(folder, own); });
  } else if (run.step == 0) {
    // Old event files would be mistaken for this run's.
    empty_event_files(run.folder / own_event_folder, run.folder);
  }
  caller::tell({{"updates", run.total_steps}, {"done", run.step}});
}

void Dashboards::add(const Json& line) const {
  for (const TrackerThread& tracker : trackers_) tracker.add(line);
  caller::tell({{"metrics", line}});
}

void Dashboards::end(const std::string& status) {
  if (trackers_.empty()) return;
  if (wandb_) wandb_->end(status);
  for (const TrackerThread& tracker : std::exchange(trackers_, {})) tracker.end(status);
}

}  // namespace weft
