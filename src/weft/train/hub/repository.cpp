#include "weft/train/hub/repository.h"

#include <set>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/model/weight_table.h"
#include "weft/store/checkpoint.h"
#include "weft/store/file_names.h"
#include "weft/store/hub_names.h"
#include "weft/store/hub_settings.h"
#include "weft/store/output_folder.h"
#include "weft/train/inputs.h"
#include "weft/train/model_card.h"
#include "weft/train/model_record.h"

namespace weft {
namespace {

/// By their paths in a folder or a repository. The record of the run is no part of the model.
bool is_published(const Path& name) {
  if (name.parent_path() == template_folder) return name.extension() == ".jinja";
  const std::string text = name;
  const bool is_pickled =
      (text.starts_with("pytorch_model") || text.starts_with("adapter_model")) &&
      (text.ends_with(".bin") || text.ends_with(".bin.index.json"));
  return !name.has_parent_path() && name != model_record_file && name != template_folder &&
         (is_pickled || is_part_of_a_model(name));
}

/// From each path in the repository to the file here.
Json files_to_upload(const Repository::Upload& upload) {
  const Path folder = std::filesystem::absolute(upload.folder);
  Json files = Json::object();
  for (const Path part : {"", template_folder}) {
    for (const std::string& name : names_in(folder / part)) {
      if (is_published(part / name)) files[(part / name).string()] = folder / part / name;
    }
  }
  if (!upload.with_training_state) return files;
  const Path there = last_checkpoint_folder;
  files[(there / manifest_file).string()] = folder / manifest_file;
  for (const auto& [name, sum] : Checkpoint::open(folder).files) {
    files[(there / name).string()] = folder / name;
  }
  return files;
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
  const Json found =
      ask({{"open", name},
           {"private", settings.hub_private_repo},
           {"branch", settings.hub_revision.empty() ? "main" : settings.hub_revision}});
  id_ = found.at("id");
  url_ = found.at("url");
  is_private_ = found.at("private");
  had_checkpoint_ = std::ranges::count(ask({{"list", true}}).at("files").get<Names>(),
                                       (Path(last_checkpoint_folder) / manifest_file).string()) > 0;
}

void Repository::upload(const Upload& upload) const {
  const Json files = files_to_upload(upload);
  Names stale = ask({{"list", true}}).at("files");
  std::erase_if(stale, [&](const Path& name) {
    const bool is_state = upload.with_training_state && *name.begin() == last_checkpoint_folder;
    return files.contains(name.string()) || (!is_published(name) && !is_state);
  });
  ask({{"commit", upload.message}, {"add", files}, {"card", upload.card}, {"remove", stale}});
}

/// The client's requests have time limits of their own.
Json Repository::ask(const Json& request) const {
  client_.send(request);
  std::optional<Json> answer;
  while (!answer) answer = client_.receive(60);
  if (answer->contains("refusal")) throw InputError(answer->at("refusal").get<std::string>());
  if (answer->contains("error")) throw std::runtime_error(answer->at("error").get<std::string>());
  return *answer;
}

}  // namespace weft
