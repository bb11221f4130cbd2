#include "weft/job/recall.h"

#include "weft/checkpoint/checkpoint.h"
#include "weft/job/model_record.h"
#include "weft/report/run_status.h"
#include "weft/settings/reading.h"
#include "weft/weights/file_names.h"

namespace weft {
namespace {

/// The state in `folder`'s newest checkpoint, in `folder` itself if it is a checkpoint, or else in
/// its finished model.
std::optional<RunState> newest_record_in(const Path& folder) {
  std::vector<CheckpointEntry> entries = checkpoints_in(folder);
  entries.push_back({folder});
  for (const CheckpointEntry& entry : entries) {
    try {
      if (entry.is_ours()) return RunState::from_json(Checkpoint::open(entry.folder).state);
    } catch (const DamagedCheckpoint&) {
      continue;  // `choose_start` reports it.
    }
  }
  const std::optional<ModelRecord> record = ModelRecord::in(folder);
  if (!record || record->state.progress.step < record->state.schedule.total_steps)
    return std::nullopt;
  return record->state;
}

/// Reads run.yaml, which has the latest launch's value even if that launch saved no checkpoint.
std::optional<int64_t> earlier_checkpoint_limit(const Path& folder) {
  if (!std::filesystem::is_regular_file(folder / settings_file)) return std::nullopt;
  try {
    return settings_in_file(folder / settings_file).save_total_limit;
  } catch (const InputError& error) {
    reject("the run's save_total_limit cannot be read: {}\nOr pass --save_total_limit.",
           error.what());
  }
}

}  // namespace

Json recall_settings(const Settings& settings) {
  Json recalled = Json::object();
  const bool is_named = settings.resume != "auto";
  if (settings.resume == "never" ||
      (!is_named && settings.overwrite_output_dir && RunStatus::has_finished(settings.output_dir)))
    return recalled;
  const std::optional<RunState> run =
      newest_record_in(is_named ? settings.resume : settings.output_dir);
  if (!run) return recalled;
  const Settings before = settings_from_json(run->settings);
  if (settings.chat_template_time.empty() && !before.chat_template_time.empty())
    recalled["chat_template_time"] = before.chat_template_time;
  if (!settings.max_length && before.max_length && run->cuts_by_default)
    recalled.update({{"max_length", *before.max_length}, {"truncation", true}});
  // In the first release, assistant_only_loss also controlled completion_only_loss.
  if (!settings.completion_only_loss && !settings.assistant_only_loss && run->cuts_by_default)
    recalled["completion_only_loss"] = before.assistant_only_loss;
  if (!settings.save_total_limit) {
    if (const auto limit = earlier_checkpoint_limit(settings.output_dir))
      recalled["save_total_limit"] = *limit;
  }
  return recalled;
}

void apply_recalled(const Json& recalled, Settings& settings) {
  for (const auto& [key, value] : recalled.items())
    find_setting(key)->assign(settings, value.is_string() ? value : Json(value.dump()));
}

Settings settings_in_file(const Path& file) {
  Reading reading;
  reading.apply(parse_yaml_file(file), /*is_flags=*/false);
  return reading.settings;
}

}  // namespace weft
