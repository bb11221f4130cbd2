#include "weft/train/hub/uploader.h"

#include "weft/base/format.h"
#include "weft/report/progress.h"
#include "weft/store/checkpoint_search.h"

namespace weft {

Uploader::Uploader(const Settings& settings) : settings_(settings), repository_(settings) {}

void Uploader::begin(const ModelInput& model, bool is_afresh) {
  make_card_ = card_maker(model);
  const std::string& strategy = settings_.hub_strategy;
  if (is_afresh && strategy == "checkpoint" && repository_.had_checkpoint() &&
      settings_.resume != "never") {
    reject(
        "{0} holds a checkpoint, which this run would replace.\nPass --resume {0} to go on from "
        "it, or --resume never to start afresh.",
        repository_.id());
  }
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

void Uploader::send_checkpoint(int64_t step) {
  Repository::Upload upload = upload_of(Path(settings_.output_dir) / checkpoint_name(step),
                                        fmt::format("Training in progress, step {}", step));
  upload.with_training_state = settings_.hub_strategy == "checkpoint";
  last_bytes_ = upload.bytes();
  const Stopwatch stopwatch;
  repository_.upload(upload);
  sent_ = step;
  bytes_per_second_ = last_bytes_ / stopwatch.seconds();
  log::info("Pushed {} ({} in {})", checkpoint_name(step), format_bytes(last_bytes_),
            format_duration(stopwatch.seconds()));
}

int64_t Uploader::bytes_at_the_end(int64_t checkpoint, int64_t model) const {
  return (under_way_ != 0 ? last_bytes_.load() : 0) +
         (settings_.hub_strategy == "checkpoint" ? checkpoint : 0) + model;
}

void Uploader::offer(int64_t step) {
  const std::scoped_lock lock(mutex_);
  if (settings_.hub_strategy == "end" || under_way_ != 0) return;
  under_way_ = step;
  work_ = std::async(std::launch::async, [this, step] {
    try {
      send_checkpoint(step);
    } catch (const std::exception& error) {
      log::warn("{} was not pushed, and the run goes on: {}", checkpoint_name(step), error.what());
    }
    under_way_ = 0;
  });
}

void Uploader::finish(bool has_model) {
  const log::Activity activity("pushing to " + repository_.id());
  if (work_.valid()) work_.wait();
  const std::string& strategy = settings_.hub_strategy;
  const int64_t newest = newest_step_in(settings_.output_dir);
  const bool is_wanted = strategy == "checkpoint" || (strategy == "every_save" && !has_model);
  if (is_wanted && newest > sent_) send_checkpoint(newest);
  if (!has_model) return;
  repository_.upload(upload_of(settings_.output_dir, "Upload the model"));
  log::info("Pushed the model to {}", repository_.url());
}

}  // namespace weft
