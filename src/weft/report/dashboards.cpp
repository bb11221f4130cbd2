#include "weft/report/dashboards.h"

#include "weft/base/log.h"
#include "weft/report/caller.h"
#include "weft/report/html_report.h"
#include "weft/report/tensorboard.h"
#include "weft/store/file_names.h"

namespace weft {

Dashboards::Dashboards(const Settings& settings) {
  if (std::ranges::count(settings.report_to, "tensorboard") > 0) {
    event_folder_ = settings.logging_dir.empty() ? Path(settings.output_dir) / "tensorboard"
                                                 : Path(settings.logging_dir);
  }
  try {
    if (std::ranges::count(settings.report_to, "wandb") > 0) wandb_.emplace();
  } catch (const std::runtime_error& error) {
    log::warn("the run goes on without Weights & Biases: {}", error.what());
  }
}

Dashboards::~Dashboards() {
  end("failed");
  if (wandb_ && has_begun_) wandb_->wait();
}

void Dashboards::begin(RunFacts run) {
  has_begun_ = true;
  if (wandb_) wandb_->begin(run);
  const std::string earlier = std::exchange(run.earlier_lines, {});
  trackers_.emplace_back(report_file, earlier, [run] { return make_html_report(run); });
  if (event_folder_) {
    trackers_.emplace_back(
        "TensorBoard's events", earlier,
        [folder = *event_folder_, own = run.folder] { return make_event_file(folder, own); });
  }
  caller::tell({{"updates", run.updates}, {"done", run.step}});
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
