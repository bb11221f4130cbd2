#include "weft/export/push/uploader.h"

#include "weft/base/format.h"
#include "weft/checkpoint/search.h"
#include "weft/export/model_card.h"
#include "weft/export/push/hub_checkpoint.h"
#include "weft/job/model_input.h"
#include "weft/job/model_record.h"
#include "weft/report/progress.h"

namespace weft {
namespace {

/// A file in `output_dir` with the URL of the repository that the folder was last pushed to.
constexpr const char* pushed_to_file = "pushed_to.txt";

bool was_pushed_to(const Path& output_dir, const std::string& url) {
  const Path file = output_dir / pushed_to_file;
  return std::filesystem::is_regular_file(file) && trimmed(read_file(file)) == url;
}

}  // namespace

Uploader::Uploader(const Settings& settings) : settings_(settings), repository_(settings) {}

void Uploader::check_model(const ModelInput& model) const {
  if (model.has_adapter()) {
    repository_.check_base(model.source().base_name());
    return;
  }
  const bool pushes_early = settings_.hub_strategy != "end" || settings_.training_time;
  const std::string& commit = model.source().commit();
  if (pushes_early && hub_id_of(model) == repository_.id() && settings_.model_revision != commit &&
      settings_.model_revision == settings_.hub_revision) {
    reject(
        "the uploads would change {}, which is the model that a resume needs.\nPass "
        "--model_revision {}, or name another --hub_model_id.",
        repository_.id(), commit);
  }
}

void Uploader::check_checkpoint(const Path& start) {
  if (!repository_.has_checkpoint()) return;
  const RunMark there = HubCheckpoints(repository_.id(), settings_).mark(last_checkpoint_folder);
  const RunMark here = start.empty() ? RunMark{} : RunMark::of(start);
  if (here.run == there.run && here.step >= there.step) {
    sent_ = there.step;
    return;
  }
  reject(
      "{0} holds {2} of {1} run, which this launch would replace.\nPass "
      "--resume {0} to resume from it, another --hub_model_id or --hub_revision, or --resume never "
      "to start from scratch.",
      repository_.id(),
      here.run == there.run ? "this"
      : start.empty()       ? "a"
                            : "another",
      checkpoint_name(there.step));
}

/// A repository named after `output_dir` may belong to another project: many use "outputs".
void Uploader::check_derived_name() const {
  const bool has_own_checkpoint = sent_ > 0;
  if (!settings_.hub_model_id.empty() || has_own_checkpoint ||
      was_pushed_to(settings_.output_dir, repository_.url()) || !repository_.has_model())
    return;
  reject(
      "{0} is named after output_dir, and holds a model that was not pushed from this "
      "folder.\nPass --hub_model_id with another name, or --hub_model_id {0} to replace that "
      "model.",
      repository_.id());
}

void Uploader::send(const Repository::Upload& upload) {
  check_derived_name();  // again, since another run may have pushed meanwhile
  repository_.upload(upload);
  if (!was_pushed_to(settings_.output_dir, repository_.url()))
    write_file(Path(settings_.output_dir) / pushed_to_file, repository_.url() + '\n');
}

void Uploader::begin(const ModelInput& model, const Path& start) {
  repository_.learn_owner();
  make_card_ = card_maker(model);
  check_model(model);
  const auto strategy = settings_.hub_strategy;
  if (strategy == "checkpoint" && settings_.resume != "never") check_checkpoint(start);
  check_derived_name();
  summarize("hub", fmt::format("{} ({}) gets {}", repository_.url(),
                               repository_.is_private() ? "private" : "public",
                               strategy == "end"          ? "the model at the end"
                               : strategy == "every_save" ? "the model at each save"
                                                          : "each checkpoint, and the model"));
}

Repository::Upload Uploader::upload_of(const Path& folder, std::string message) const {
  const std::optional<std::string> card = own_card(settings_.output_dir);
  return {folder, card ? *card : make_card_(folder, repository_.id()), std::move(message)};
}

void Uploader::send_checkpoint(int64_t step, int64_t best) {
  const Path output = settings_.output_dir;
  Repository::Upload upload =
      upload_of(output / checkpoint_name(step), fmt::format("Training in progress, step {}", step));
  if (settings_.hub_strategy == "checkpoint") {
    upload.checkpoints[last_checkpoint_folder] = upload.folder;
    if (settings_.load_best_model_at_end && best > 0 && best < step)
      upload.checkpoints[best_checkpoint_folder] = output / checkpoint_name(best);
  }
  last_bytes_ = upload.bytes();
  const Stopwatch stopwatch;
  send(upload);
  sent_ = step;
  bytes_per_second_ = last_bytes_ / stopwatch.seconds();
  log::info("Pushed {} ({} in {})", checkpoint_name(step), format_bytes(last_bytes_),
            format_duration(stopwatch.seconds()));
}

int64_t Uploader::bytes_at_the_end(int64_t checkpoint, int64_t model) const {
  return (steps_being_uploaded().empty() ? 0 : last_bytes_.load()) +
         (settings_.hub_strategy == "checkpoint" ? checkpoint : 0) + model;
}

Indices Uploader::steps_being_uploaded() const {
  const std::scoped_lock lock(mutex_);
  return under_way_;
}

void Uploader::offer(int64_t step, int64_t best) {
  const std::scoped_lock lock(mutex_);
  best_ = best;
  if (settings_.hub_strategy == "end" || !under_way_.empty()) return;
  under_way_ = {step};
  if (settings_.load_best_model_at_end) under_way_.push_back(best);
  work_ = std::async(std::launch::async, [this, step, best] {
    try {
      send_checkpoint(step, best);
    } catch (const std::exception& error) {
      log::warn("{} was not pushed, and the run continues: {}", checkpoint_name(step),
                error.what());
    }
    const std::scoped_lock ending(mutex_);
    under_way_.clear();
  });
}

void Uploader::finish(bool has_model) {
  const log::Activity activity("pushing to " + repository_.id());
  if (work_.valid()) work_.wait();
  const auto strategy = settings_.hub_strategy;
  const int64_t newest = newest_step_in(settings_.output_dir);
  const bool is_wanted = strategy == "checkpoint" || (strategy == "every_save" && !has_model);
  const std::optional<RunState> run = has_model ? recorded_run(settings_.output_dir) : std::nullopt;
  if (is_wanted && newest > sent_) {
    send_checkpoint(newest, run && run->best_checkpoint.best_step > 0
                                ? run->best_checkpoint.best_step
                                : best_.load());
  }
  if (!has_model) return;
  std::string message = "Upload the model";
  if (run && run->progress.step < run->schedule.total_steps) {
    message =
        fmt::format("Stopped at step {} of {}", run->progress.step, run->schedule.total_steps);
  }
  send(upload_of(settings_.output_dir, message));
  log::info("Pushed the model to {}", repository_.url());
}

}  // namespace weft
