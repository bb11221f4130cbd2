#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/checkpoint/output_folder.h"
#include "weft/cli/commands.h"
#include "weft/export/push/published_files.h"
#include "weft/export/push/repository.h"
#include "weft/job/model_input.h"
#include "weft/job/model_record.h"
#include "weft/job/summary.h"
#include "weft/weights/file_names.h"
#include "weft/weights/weight_formats.h"

namespace weft::cli {
namespace {

void check_pushed_folder(const Path& folder) {
  const Names names = names_in(folder);
  const auto has = [&](const char* name) { return std::ranges::count(names, name) > 0; };
  if (is_adapter(names) ||
      (has("config.json") && std::ranges::any_of(weights_entries, has, &WeightsEntry::file)))
    return;
  reject(
      "{} is not a folder with a model or an adapter.\nName a run's output_dir, a checkpoint, or "
      "what "
      "`weft export` has written.",
      folder.string());
}

}  // namespace

void push(Settings settings) {
  std::optional<std::string> card = own_card(settings.model);
  settings.model = newest_weights_in(settings.model);
  announce(Command::push, settings);
  const Path folder = settings.model;
  check_pushed_folder(folder);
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
  log::info("Done. The repository is {}.", repository.is_private() ? "private" : "public");
  print(repository.url() + '\n');
}

}  // namespace weft::cli
