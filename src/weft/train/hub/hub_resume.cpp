#include "weft/train/hub/hub_resume.h"

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/store/checkpoint_search.h"
#include "weft/store/file_names.h"
#include "weft/store/hub_client.h"
#include "weft/store/partial_blob.h"
#include "weft/store/paths.h"
#include "weft/train/hub/repository.h"
#include "weft/train/run_state.h"

namespace weft {
namespace {

/// It goes straight into `output_dir`: in the cache, every checkpoint would stay for good.
class HubCheckpoint {
 public:
  explicit HubCheckpoint(const Settings& settings)
      : client_(HubSettings::from_environment(), settings.resume, RepoKind::model),
        listing_(client_.list(settings.hub_revision.empty() ? "main" : settings.hub_revision,
                              HubClient::Patience::full)) {}

  bool exists() const { return std::ranges::count(listing_.files, there(manifest_file)) > 0; }

  void fetch(const std::string& name, const Path& folder) {
    if (!stays_inside(name)) reject("the checkpoint names the file {}.", excerpt(name));
    if (std::filesystem::exists(folder / name)) return;
    const HubFile remote = client_.find(listing_.commit, there(name));
    make_folders((folder / name).parent_path());
    PartialBlob partial(folder / remote.etag);
    client_.download(remote, partial);
    partial.commit(folder / name);
  }

 private:
  static std::string there(const std::string& name) { return Path(last_checkpoint_folder) / name; }

  HubClient client_;
  HubListing listing_;
};

/// Their metrics hold the updates' times, which no two runs share.
bool are_of_one_run(const Path& first, const Path& second) {
  const std::string one = read_file(first / metrics_file);
  const std::string other = read_file(second / metrics_file);
  return one.starts_with(other) || other.starts_with(one);
}

HubCheckpoint find_on_hub(const Settings& settings) {
  const std::string offline = HubSettings::from_environment().offline_variable;
  try {
    if (!offline.empty()) reject("{} forbids the network.", offline);
    return HubCheckpoint(settings);
  } catch (const InputError& error) {
    reject("resume is {}, which is not a checkpoint here, and not to be had from the Hub: {}",
           settings.resume, error.what());
  }
}

}  // namespace

void resume_from_hub(Settings& settings, OutputFolder& output, const std::string& own_repository) {
  const std::string repository = settings.resume;
  const bool is_own = repository == own_repository;
  // A folder of the owner's name shows that a path was meant, as in runs/chta.
  if (!is_repo_id(repository) || !Path(repository).has_parent_path() ||
      (!is_own && std::filesystem::exists(Path(repository).parent_path())))
    return;
  HubCheckpoint remote = find_on_hub(settings);
  settings.resume = "auto";
  if (!remote.exists()) {
    if (is_own) return;
    reject(
        "resume is {}, which holds no checkpoint; --hub_strategy checkpoint pushes one.\nTo start "
        "a new run from its weights, pass it as --model.",
        repository);
  }
  const int64_t step_here = newest_step_in(output.path());
  if (step_here == 0 && !settings.overwrite_output_dir) output.refuse_to_overwrite();
  output.claim();
  const StagedFolder staged(output.path() / checkpoint_name(0));
  for (const char* name : {manifest_file, metrics_file}) remote.fetch(name, staged.path());
  const Checkpoint checkpoint = Checkpoint::open(staged.path());
  const int64_t step = RunState::from_json(checkpoint.state).progress.step;
  if (step_here > 0 && !are_of_one_run(output.path() / checkpoint_name(step_here), staged.path())) {
    reject("{} holds another run than {} does.\nChoose another --output_dir.",
           output.path().string(), repository);
  }
  if (step_here >= step) return;
  for (const auto& [name, sum] : checkpoint.files) remote.fetch(name, staged.path());
  staged.commit(output.path() / checkpoint_name(step));
  log::info("Fetched {} from {}.", checkpoint_name(step), repository);
}

}  // namespace weft
