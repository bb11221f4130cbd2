#include "weft/train/hub/repository.h"

#include <set>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/model/weight_table.h"
#include "weft/store/checkpoint.h"
#include "weft/store/file_names.h"
#include "weft/store/hub_names.h"
#include "weft/store/hub_settings.h"
#include "weft/train/hub/hub_checkpoint.h"
#include "weft/train/hub/published_files.h"
#include "weft/train/inputs.h"
#include "weft/train/model_card.h"
#include "weft/train/model_record.h"

namespace weft {
namespace {

/// From each path in the repository to the file here.
Json files_to_upload(const Repository::Upload& upload) {
  Json files = Json::object();
  const auto add = [&](const Path& there, const Path& here, const std::string& name) {
    files[(there / name).string()] = std::filesystem::absolute(here / name);
  };
  for (const std::string& name : published_files(upload.folder)) add("", upload.folder, name);
  for (const auto& [there, here] : upload.checkpoints) {
    add(there, here, manifest_file);
    for (const auto& [name, sum] : Checkpoint::open(here).files) add(there, here, name);
  }
  return files;
}

bool is_of_a_checkpoint(const Path& name) {
  return *name.begin() == last_checkpoint_folder || *name.begin() == best_checkpoint_folder;
}

}  // namespace

int64_t Repository::Upload::bytes() const {
  // A checkpoint's model has two names there, and counts once.
  std::set<std::string> files;
  for (const Json& file : files_to_upload(*this)) files.insert(file.get<std::string>());
  int64_t sum = 0;
  for (const Path file : files) sum += static_cast<int64_t>(std::filesystem::file_size(file));
  return sum;
}

std::string repository_of(const Settings& settings) {
  if (!settings.hub_model_id.empty()) return settings.hub_model_id;
  return (std::filesystem::absolute(settings.output_dir) / "x")
      .lexically_normal()
      .parent_path()
      .filename();
}

CardMaker card_maker(const ModelInput& model) {
  return [family = model.architecture().family, is_adapter = model.has_adapter(),
          weights = WeightTable(model.architecture()).parameter_count(),
          base = hub_id_of(model)](const Path& folder, const std::string& title) {
    return model_card(title, family, weights, base, recorded_run(folder), is_adapter);
  };
}

std::optional<std::string> own_card(const Path& folder) {
  if (!std::filesystem::is_regular_file(folder / card_file)) return std::nullopt;
  return read_file(folder / card_file);
}

Repository::Repository(const Settings& settings) : client_("hub.py") {
  const std::string name = repository_of(settings);
  if (!is_repo_id(name)) {
    reject("{} cannot name a repository on the Hub.\nPass --hub_model_id, such as you/your-model.",
           excerpt(name));
  }
  if (const std::string offline = HubSettings::from_environment().offline_variable;
      !offline.empty()) {
    reject(
        "{} forbids the network, so nothing can be pushed.\nUnset it, or push later by `weft "
        "push`.",
        offline);
  }
  const log::Activity activity("asking the Hub for " + name);
  const std::string branch = settings.hub_revision.empty() ? "main" : settings.hub_revision;
  const Json found =
      ask({{"open", name}, {"private", settings.hub_private_repo}, {"branch", branch}});
  id_ = found.at("id");
  url_ = found.at("url");
  is_private_ = found.at("private");
  is_on_main_ = branch == "main";
  if (found.at("is_new_branch") == true) forget_inherited_checkpoints();
}

/// A branch starts as a copy of main, whose run is not this one.
void Repository::forget_inherited_checkpoints() const {
  Names files = ask({{"list", true}}).at("files");
  std::erase_if(files, std::not_fn(is_of_a_checkpoint));
  if (files.empty()) return;
  ask({{"commit", "Leave out main's checkpoint"},
       {"add", Json::object()},
       {"card", ""},
       {"remove", files}});
}

bool Repository::has_checkpoint() const {
  return std::ranges::count(ask({{"list", true}}).at("files").get<Names>(),
                            (Path(last_checkpoint_folder) / manifest_file).string()) > 0;
}

void Repository::check_base(const std::string& base) const {
  if (base == id_ && is_on_main_) {
    reject("{} holds the base model, which the adapter needs.\nName another repository.", id_);
  }
  if (Path(base).is_absolute()) {
    log::warn(
        "the adapter names its base as {}, which other machines lack.\nPush the base too, and give "
        "it as --base_model to `weft export`, or export with --merge.",
        base);
  }
}

void Repository::upload(const Upload& upload) const {
  const Json files = files_to_upload(upload);
  Names stale = ask({{"list", true}}).at("files");
  std::erase_if(stale, [&](const Path& name) {
    const bool is_replaced =
        has_published_name(name) || (!upload.checkpoints.empty() && is_of_a_checkpoint(name));
    return files.contains(name.string()) || !is_replaced;
  });
  ask({{"commit", upload.message}, {"add", files}, {"card", upload.card}, {"remove", stale}});
}

/// The client's requests have time limits of their own.
Json Repository::ask(const Json& request) const {
  client_.send(request, /*seconds=*/600);
  std::optional<Json> answer;
  while (!answer) answer = client_.receive(60);
  if (answer->contains("refusal")) throw InputError(answer->at("refusal").get<std::string>());
  if (answer->contains("error")) throw std::runtime_error(answer->at("error").get<std::string>());
  return *answer;
}

}  // namespace weft
