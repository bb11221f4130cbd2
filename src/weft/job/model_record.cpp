#include "weft/job/model_record.h"

#include "weft/checkpoint/search.h"
#include "weft/weights/file_names.h"

namespace weft {
namespace {

constexpr int format_version = 1;

}  // namespace

void ModelRecord::write(const Path& folder) const {
  const Json record = {{"version", format_version}, {"state", state.to_json()}, {"files", files}};
  write_file(folder / model_record_file,
             record.dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
}

std::optional<ModelRecord> ModelRecord::in(const Path& folder) {
  const auto is_there = [&](const std::string& name) {
    std::error_code absent;
    return std::filesystem::exists(folder / name, absent);
  };
  if (!is_there(model_record_file)) return std::nullopt;
  try {
    const Json json = Json::parse(read_file(folder / model_record_file));
    ModelRecord record{RunState::from_json(json.at("state")), json.at("files")};
    if (json.at("version") == format_version && std::ranges::all_of(record.files, is_there)) {
      return record;
    }
    return std::nullopt;
  } catch (const Json::exception&) {
    return std::nullopt;  // treated as someone else's model, so never deleted unasked
  }
}

std::optional<RunState> recorded_run(const Path& folder) {
  if (const auto record = ModelRecord::in(folder)) return record->state;
  try {
    return RunState::from_json(Checkpoint::open(folder).state);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

std::optional<RunState> checked_run(const Path& folder) {
  if (const auto record = ModelRecord::in(folder)) return record->state;
  if (!CheckpointEntry{folder}.is_ours()) return std::nullopt;
  try {
    const Checkpoint checkpoint = Checkpoint::open(folder);
    checkpoint.verify(Verify::without_optimizer);
    return RunState::from_json(checkpoint.state);
  } catch (const DamagedCheckpoint& fault) {
    reject("{}\nName another checkpoint.", fault.what());
  }
}

Settings recorded_settings(const Path& folder, const RunState& run) {
  namespace fs = std::filesystem;
  Settings settings = settings_from_json(run.settings);
  if (run.working_folder.empty()) return settings;
  const Path output_dir = ModelRecord::in(folder) ? folder : folder / "..";
  std::error_code absent;
  const Path start = fs::weakly_canonical(output_dir / run.working_folder, absent);
  if (fs::equivalent(start, ".", absent)) return settings;
  for (std::string* path :
       {&settings.model, &settings.ref_model, &settings.base_model, &settings.tokenizer,
        &settings.chat_template, &settings.fallback_chat_template}) {
    // Anything else is a Hub id or a template's text.
    if (!path->empty() && fs::exists(start / *path, absent)) *path = start / *path;
  }
  return settings;
}

bool was_trained_on_pairs(const Path& folder, const RunState& run) {
  if (run.has_pairs) return *run.has_pairs;
  std::error_code absent;
  return std::filesystem::exists(folder / metrics_file, absent) &&
         read_file(folder / metrics_file).find("\"rewards/margins\"") != std::string::npos;
}

Path newest_weights_in(const Path& folder) {
  const int64_t step = newest_step_in(folder);
  const std::optional<ModelRecord> record = ModelRecord::in(folder);
  return step > (record ? record->state.progress.step : 0) ? folder / checkpoint_name(step)
                                                           : folder;
}

Path checked_newest_weights_in(const Path& folder) {
  Path newest = newest_weights_in(folder);
  if (newest != folder) checked_run(newest);
  return newest;
}

}  // namespace weft
