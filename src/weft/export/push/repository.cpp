#include "weft/export/push/repository.h"

#include <set>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/base/redaction.h"
#include "weft/checkpoint/checkpoint.h"
#include "weft/export/model_card.h"
#include "weft/export/push/hub_checkpoint.h"
#include "weft/export/push/published_files.h"
#include "weft/export/push/upload_copies.h"
#include "weft/hub/names.h"
#include "weft/hub/settings.h"
#include "weft/job/model_input.h"
#include "weft/job/model_record.h"
#include "weft/model/weight_table.h"
#include "weft/weights/file_names.h"

namespace weft {
namespace {

void add_to_copies(UploadCopies& copies, const Repository::Upload& upload) {
  copies.add_model(upload.folder);
  for (const auto& [there, here] : upload.checkpoints) copies.add_checkpoint(there, here);
}

bool is_of_a_checkpoint(const Path& name) {
  return *name.begin() == last_checkpoint_folder || *name.begin() == best_checkpoint_folder;
}

}  // namespace

int64_t Repository::Upload::bytes() const {
  // A checkpoint's model is uploaded under two names, but counts once.
  std::set<std::string> files;
  UploadCopies copies;
  add_to_copies(copies, *this);
  for (const auto& [name, file] : copies.files()) files.insert(file);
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
  return [architecture = model.architecture(), is_adapter = model.has_adapter(),
          base = hub_id_of(model)](const Path& folder, const std::string& title) {
    return model_card(title, architecture, base, TrainingRecord::of(folder, recorded_run(folder)),
                      is_adapter);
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
  is_on_main_ = branch == "main";
  take(ask({{"find", name}, {"private", settings.hub_private_repo}, {"branch", branch}}));
}

void Repository::take(const Json& facts) {
  id_ = facts.at("id");
  url_ = without_secrets(facts.at("url"));
  is_private_ = facts.at("private");
  exists_ = facts.at("exists");
}

void Repository::create() {
  if (exists_) return;
  const log::Activity activity("making " + id_ + " on the Hub");
  const Json made = ask({{"create", true}});
  take(made);
  if (made.at("is_new_branch") == true) remove_inherited_checkpoints();
}

void Repository::learn_owner() {
  if (id_.find('/') == std::string::npos) create();
}

/// The branch's files, or main's if the branch does not exist yet.
Names Repository::files() const { return ask({{"list", true}}).at("files"); }

/// A new branch starts as a copy of main, whose checkpoints belong to another run.
void Repository::remove_inherited_checkpoints() const {
  Names inherited = files();
  std::erase_if(inherited, std::not_fn(is_of_a_checkpoint));
  if (inherited.empty()) return;
  ask({{"commit", "Leave out main's checkpoint"},
       {"add", Json::object()},
       {"card", ""},
       {"remove", inherited}});
}

bool Repository::has_checkpoint() const {
  return exists_ &&
         std::ranges::count(files(), (Path(last_checkpoint_folder) / manifest_file).string()) > 0;
}

bool Repository::has_model() const {
  return std::ranges::any_of(files(), [](const std::string& name) {
    return name == card_file || has_published_name(name);
  });
}

void Repository::check_base(const std::string& base) const {
  if (base == id_ && is_on_main_) {
    reject("{} holds the base model, which the adapter needs.\nName another repository.", id_);
  }
  if (Path(base).is_absolute()) {
    log::warn(
        "the adapter's base is {}, which other machines lack and the upload does not name.\nPush "
        "the base too, and give it as --base_model to `weft export`, or export with --merge.",
        base);
  }
}

void Repository::upload(const Upload& upload) {
  UploadCopies copies;
  add_to_copies(copies, upload);
  create();
  Names stale = files();
  std::erase_if(stale, [&](const Path& name) {
    const bool is_replaced =
        has_published_name(name) || (!upload.checkpoints.empty() && is_of_a_checkpoint(name));
    return copies.files().contains(name.string()) || !is_replaced;
  });
  ask({{"commit", upload.message},
       {"add", copies.files()},
       {"card", upload.card},
       {"remove", stale}});
}

void Repository::add_files(const std::vector<Path>& local_files, const std::string& card) {
  create();
  Json added;
  for (const Path& file : local_files)
    added[file.filename().string()] = std::filesystem::absolute(file);
  const bool has_card = std::ranges::count(files(), card_file) > 0;
  ask({{"commit", "Upload " + local_files.front().filename().string()},
       {"add", added},
       {"card", has_card ? "" : card},
       {"remove", Names()}});
}

/// Waits indefinitely, since the client's requests have their own timeouts.
Json Repository::ask(const Json& request) const {
  client_.send(request, /*seconds=*/600);
  std::optional<Json> answer;
  while (!answer) answer = client_.receive(60);
  if (answer->contains("refusal")) throw InputError(answer->at("refusal").get<std::string>());
  if (answer->contains("error")) throw std::runtime_error(answer->at("error").get<std::string>());
  return *answer;
}

}  // namespace weft
