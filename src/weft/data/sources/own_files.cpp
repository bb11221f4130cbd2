#include "weft/data/sources/own_files.h"

#include <algorithm>

#include "weft/base/format.h"
#include "weft/base/paths.h"
#include "weft/checkpoint/checkpoint.h"
#include "weft/checkpoint/output_folder.h"
#include "weft/weights/file_names.h"

namespace weft::sources {
namespace {

bool is_file_of_a_run(std::string name) {
  constexpr std::string_view earlier = "previous.";
  if (name.starts_with(earlier)) name.erase(0, earlier.size());
  return name == settings_file || name == metrics_file || name == status_file ||
         name == report_file || name == samples_file || name == model_record_file ||
         name == "tensorboard";
}

/// Includes the files that transformers' Trainer saves with a model.
bool is_file_of_a_model(const std::string& name) {
  return is_part_of_a_model(name) || name.ends_with(".safetensors") ||
         name.starts_with("pytorch_model") ||
         is_among(name,
                  "chat_template.json trainer_state.json training_args.bin all_results.json "
                  "train_results.json eval_results.json");
}

/// Cached tokens, rows from Python, Hub downloads, and the logs of wandb and TensorBoard.
bool is_cache_or_log(const Path& folder, const std::string& name) {
  const Path path = folder / name;
  const auto holds = [&](const auto& test) { return std::ranges::any_of(names_in(path), test); };
  if (name == "weft") return has_entry(path / "tokens") || has_entry(path / "rows");
  if (name == "rows") {
    return holds([](const std::string& file) {
      return file.starts_with("rows-") && file.ends_with(".jsonl") &&
             file.find_first_not_of("0123456789abcdef", 5) == 5 + 16;
    });
  }
  if (name == "wandb")
    return holds([](const std::string& run) { return run.find("run-") != run.npos; });
  if (name.starts_with("models--") || name.starts_with("datasets--")) return true;
  return name == "CACHEDIR.TAG" || name.starts_with("events.out.tfevents.");
}

}  // namespace

void remove_own_files(const Path& folder, std::vector<std::string>& names) {
  const auto has = [&](std::string_view name) { return std::ranges::count(names, name) > 0; };
  const bool has_model =
      has("tokenizer_config.json") || has("tokenizer.json") || has(adapter_config_file) ||
      (has("config.json") && std::ranges::any_of(names, [](const std::string& name) {
         return name.ends_with(".safetensors") || name.starts_with("pytorch_model");
       }));
  if (has_model && has(manifest_file)) {
    names.clear();
    return;
  }
  // A run writes its status first, and a superseded run has only its settings.
  const bool has_run = has(status_file) || has(settings_file);
  const bool has_started_run = has(status_file);
  std::erase_if(names, [&](const std::string& name) {
    return (has_run && is_file_of_a_run(name)) || (has_started_run && name == completions_file) ||
           ((has_model || has_run) && is_file_of_a_model(name)) || is_cache_or_log(folder, name);
  });
}

}  // namespace weft::sources
