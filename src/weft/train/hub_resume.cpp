#include "weft/train/hub_resume.h"

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/base/paths.h"
#include "weft/checkpoint/search.h"
#include "weft/export/push/hub_checkpoint.h"
#include "weft/export/push/repository.h"
#include "weft/hub/names.h"
#include "weft/settings/setting_info.h"

namespace weft {
namespace {

HubCheckpoints find_on_hub(const std::string& repository, const Settings& settings) {
  const std::string offline = HubSettings::from_environment().offline_variable;
  try {
    if (!offline.empty()) reject("{} forbids the network.", offline);
    return {repository, settings};
  } catch (const InputError& error) {
    reject("resume is {}, which is not a checkpoint here, and cannot be fetched from the Hub: {}",
           settings.resume, error.what());
  }
}

/// Skips damaged local checkpoints, since the Hub's checkpoint may replace them.
std::optional<RunMark> mark_of_newest_intact(const Path& folder) {
  for (const CheckpointEntry& entry : checkpoints_in(folder)) {
    try {
      if (!entry.is_ours()) continue;
      Checkpoint::open(entry.folder).verify(Verify::all);
      return RunMark::of(entry.folder);
    } catch (const DamagedCheckpoint&) {
      continue;  // `choose_start` reports it, unless it is replaced.
    }
  }
  return std::nullopt;
}

}  // namespace

bool resumes_from_hub(const Settings& settings) {
  const Path name = settings.resume;
  if (is_among(settings.resume, "auto never") || !is_repo_id(settings.resume) || has_entry(name))
    return false;
  // If the first component is a local folder, the user meant a path, as in the typo runs/chta.
  return (settings.push_to_hub && settings.resume == settings.hub_model_id) ||
         (name.has_parent_path() && !has_entry(name.parent_path()));
}

void resume_from_hub(Settings& settings, OutputFolder& output, Repository* own) {
  const bool is_own = own != nullptr && !has_entry(settings.resume) &&
                      (settings.resume == own->id() ||
                       (settings.resume == settings.hub_model_id && resumes_from_hub(settings)));
  if (!is_own && !resumes_from_hub(settings)) return;
  if (is_own) own->learn_owner();
  const std::string repository = is_own ? own->id() : settings.resume;
  if (is_own && !own->has_checkpoint()) {
    if (settings.hub_strategy != "checkpoint") {
      reject(
          "resume is {}, and hub_strategy {} uploads no checkpoint to resume from.\nPass "
          "--hub_strategy checkpoint, or leave out --resume.",
          repository, settings.hub_strategy);
    }
    settings.resume = "auto";
    return;
  }
  if (is_own && settings.hub_strategy != "checkpoint") {
    log::warn(
        "hub_strategy {} uploads no checkpoint, so another machine cannot resume from this "
        "launch.\nPass --hub_strategy checkpoint.",
        settings.hub_strategy);
  }
  HubCheckpoints remote = find_on_hub(repository, settings);
  settings.resume = "auto";
  if (!remote.has(last_checkpoint_folder)) {
    reject(
        "resume is {}, which holds no checkpoint; --hub_strategy checkpoint pushes one.\nTo start "
        "a new run from its weights, pass it as --model.",
        repository);
  }
  if (newest_step_in(output.path()) == 0 && !settings.overwrite_output_dir)
    output.refuse_to_overwrite();
  const RunMark last = remote.mark(last_checkpoint_folder);
  const std::optional<RunMark> here = mark_of_newest_intact(output.path());
  if (here && here->run != last.run) {
    reject("{} holds another run than {} does.\nChoose another --output_dir.",
           output.path().string(), repository);
  }
  if (here && here->step >= last.step) return;
  output.claim();
  if (const std::string name = checkpoint_name(last.step); has_entry(output.path() / name)) {
    log::warn("{} is not intact here, and was moved to {}.", name,
              output.move_aside({name}).string());
  }
  const auto fetch = [&](const char* folder, int64_t step) {
    if (has_entry(output.path() / checkpoint_name(step))) return;
    remote.fetch(folder, output.path(), step);
    log::info("Fetched {} from {}.", checkpoint_name(step), repository);
  };
  // Fetch the latest checkpoint last, so that a launch that is killed here retries both.
  if (remote.has(best_checkpoint_folder))
    fetch(best_checkpoint_folder, remote.mark(best_checkpoint_folder).step);
  fetch(last_checkpoint_folder, last.step);
}

}  // namespace weft
