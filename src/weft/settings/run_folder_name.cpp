#include "weft/settings/run_folder_name.h"

#include "weft/base/format.h"
#include "weft/settings/related_keys.h"

namespace weft {

void name_the_run(Settings& settings) {
  if (settings.run_name.empty()) {
    Path model = std::filesystem::absolute(settings.model).lexically_normal();
    if (!model.has_filename() || model.filename() == "config.json") model = model.parent_path();
    if (model.extension() == ".json") model.replace_extension();
    settings.run_name = fmt::format("{}-{}", model.filename().string(), result_hash(settings));
  }
  if (settings.output_dir.empty()) settings.output_dir = "runs/" + settings.run_name;
}

std::optional<std::string> output_dir_of_job(const std::vector<Entry>& file,
                                             const std::vector<Entry>& flags) {
  std::vector<Entry> naming = flags;
  std::erase_if(naming, [](const Entry& flag) {
    return flag.info == nullptr || !is_among(flag.info->key, "output_dir run_name");
  });
  Reading reading;
  reading.apply(file, /*is_flags=*/false);
  reading.apply(naming, /*is_flags=*/true);
  Settings& settings = reading.settings;
  if (!settings.output_dir.empty()) return settings.output_dir;
  settings.prepare_only = true;  // This machine's devices may differ from the training run's.
  if (!combine_related_keys(reading, Command::train).empty() || settings.model.empty())
    return std::nullopt;
  name_the_run(settings);
  return settings.output_dir;
}

}  // namespace weft
