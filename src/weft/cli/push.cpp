#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/checkpoint/output_folder.h"
#include "weft/cli/commands.h"
#include "weft/export/gguf/gguf_export.h"
#include "weft/export/gguf/modelfile.h"
#include "weft/export/push/published_files.h"
#include "weft/export/push/repository.h"
#include "weft/job/model_input.h"
#include "weft/job/model_record.h"
#include "weft/job/summary.h"
#include "weft/weights/file_names.h"
#include "weft/weights/weight_formats.h"

namespace weft::cli {
namespace {

bool holds_model(const Path& folder) {
  const Names names = names_in(folder);
  const auto has = [&](const char* name) { return std::ranges::count(names, name) > 0; };
  return is_adapter(names) ||
         (has("config.json") && std::ranges::any_of(weights_entries, has, &WeightsEntry::file));
}

std::vector<Path> gguf_files_at(const Path& path) {
  if (is_gguf_name(path.string()) && !std::filesystem::is_directory(path)) return {path};
  std::vector<Path> files;
  for (const std::string& name : names_in(path)) {
    if (is_gguf_name(name)) files.push_back(path / name);
  }
  return files;
}

void report_push(const Repository& repository) {
  log::info("Done. The repository is {}.", repository.is_private() ? "private" : "public");
  print(repository.url() + '\n');
}

/// Each goes with its Modelfile.
void push_gguf(const Settings& settings, const std::vector<Path>& models,
               std::optional<std::string> card) {
  std::vector<Path> files;
  for (const Path& model : models) {
    const std::string own = gguf::read_text_field(model, gguf::card_key);
    if (!card) card = own;
    files.push_back(model);
    if (const Path modelfile = gguf::modelfile_path(model); std::filesystem::exists(modelfile)) {
      files.push_back(modelfile);
    } else {
      log::info("note: no Modelfile beside {} names it, so it goes without one.", model.string());
    }
  }
  Repository repository(settings);
  {
    const log::Activity activity("pushing to " + repository.id());
    repository.add_files(files, *card);
  }
  report_push(repository);
}

}  // namespace

void push(Settings settings) {
  std::optional<std::string> card = own_card(settings.model);
  const std::vector<Path> gguf_files = gguf_files_at(settings.model);
  if (!is_gguf_name(settings.model)) settings.model = newest_weights_in(settings.model);
  announce(Command::push, settings);
  const Path folder = settings.model;
  if (!holds_model(folder)) {
    if (!gguf_files.empty()) return push_gguf(settings, gguf_files, card);
    reject(
        "{} is not a folder with a model or an adapter.\nName a run's output_dir, a checkpoint, or "
        "what `weft export` has written.",
        folder.string());
  }
  for (const Path& file : gguf_files)
    log::info("note: {} is not uploaded. To add it, push that file.", file.string());
  checked_run(folder);
  // Checked before contacting the Hub, so that an error leaves no empty repository.
  published_files(folder);
  if (!card) card = own_card(folder);
  const CardMaker make_card =
      card ? CardMaker() : card_maker(ModelInput(settings, Command::export_model));
  Repository repository(settings);
  repository.learn_owner();
  if (is_adapter(names_in(folder))) {
    const Json base = read_json_object(folder / adapter_config_file)["base_model_name_or_path"];
    if (base.is_string()) repository.check_base(base);
  }
  {
    const log::Activity activity("pushing to " + repository.id());
    repository.upload(
        {folder, card ? *card : make_card(folder, repository.id()), "Upload the model"});
  }
  report_push(repository);
}

}  // namespace weft::cli
