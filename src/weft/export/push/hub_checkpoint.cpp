#include "weft/export/push/hub_checkpoint.h"

#include <fstream>

#include "weft/base/format.h"
#include "weft/base/paths.h"
#include "weft/base/redaction.h"
#include "weft/checkpoint/checkpoint.h"
#include "weft/hub/partial_blob.h"
#include "weft/job/model_record.h"
#include "weft/weights/file_names.h"

namespace weft {

RunMark RunMark::of(const Path& folder) {
  const std::optional<RunState> state = recorded_run(folder);
  if (!state) fail("{} does not say which run has saved it.", folder.string());
  // The first step's metrics line includes its duration, which no two runs share.
  std::ifstream lines(folder / metrics_file);
  std::string line;
  while (std::getline(lines, line) && line.find("\"step_time\"") == std::string::npos) continue;
  // Strip local folders, as an upload does.
  return {without_folders(line) + without_folder(state->origin), state->progress.step};
}

HubCheckpoints::HubCheckpoints(const std::string& repository, const PushSettings& settings)
    : client_(HubSettings::from_environment(), repository, RepoKind::model),
      listing_(client_.list(settings.hub_revision.empty() ? "main" : settings.hub_revision,
                            HubClient::Patience::full)) {}

bool HubCheckpoints::has(const char* folder) const {
  return std::ranges::count(listing_.files, (Path(folder) / manifest_file).string()) > 0;
}

RunMark HubCheckpoints::mark(const char* folder) {
  const StagedFolder scratch(std::filesystem::temp_directory_path() / "weft-checkpoint");
  for (const char* name : {manifest_file, metrics_file}) fetch_file(folder, name, scratch.path());
  return RunMark::of(scratch.path());
}

void HubCheckpoints::fetch(const char* folder, const Path& output, int64_t step) {
  const StagedFolder staged(output / checkpoint_name(step));
  fetch_file(folder, manifest_file, staged.path());
  for (const auto& [name, sum] : Checkpoint::open(staged.path()).files) {
    fetch_file(folder, name, staged.path());
  }
  staged.commit(output / checkpoint_name(step));
}

void HubCheckpoints::fetch_file(const Path& folder, const std::string& name, const Path& into) {
  if (!stays_inside(name))
    reject("the checkpoint names the file {}, which is outside it.", excerpt(name));
  const HubFile remote = client_.find(listing_.commit, folder / name);
  make_folders((into / name).parent_path());
  PartialBlob partial(into / remote.etag);
  client_.download(remote, partial);
  partial.commit(into / name);
}

}  // namespace weft
