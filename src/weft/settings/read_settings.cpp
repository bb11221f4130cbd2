#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/settings/dialects/dialects.h"
#include "weft/settings/environment.h"
#include "weft/settings/foreign_keys.h"
#include "weft/settings/generation_keys.h"
#include "weft/settings/related_keys.h"
#include "weft/settings/run_folder_name.h"
#include "weft/settings/settings_file.h"

namespace weft {
namespace {

/// Warns about unused flags. Unused keys in the file get no warning, since a file serves several
/// commands.
void mention_unused(Command command, const std::vector<Entry>& flags, const Settings& settings,
                    bool found_run) {
  Names unused;
  for (const Entry& flag : flags) {
    if (flag.info == nullptr) continue;
    const bool names_the_model = is_among(flag.info->key, "output_dir run_name") && found_run;
    if (!flag.info->used_by(command) && !names_the_model) unused.push_back(flag.where);
    if (flag.info->key == "num_train_epochs" && settings.max_steps &&
        !settings.max_training_steps) {
      log::warn("max_steps is {}, which wins over {}. --max_steps -1 turns it off.",
                *settings.max_steps, flag.where);
    }
  }
  if (!unused.empty())
    log::warn("weft {} does not use {}.", name_of(command), fmt::join(unused, ", "));
}

/// Given a training file, `eval` and the commands that generate use the model that the job trained.
/// Returns a `model` flag for it, if it exists and the user has not named another model.
std::optional<Entry> trained_model(Command command, const Path& path,
                                   const std::vector<Entry>& file, const std::vector<Entry>& flags,
                                   Names& notes) {
  const auto names_a_model = [](const Entry& flag) {
    return flag.info != nullptr && (flag.info->key == "model" || flag.info->stands_for == "model");
  };
  if (command != Command::eval && !only_generates(command)) return std::nullopt;
  if (file.empty() || std::ranges::any_of(flags, names_a_model)) return std::nullopt;
  std::optional<std::string> folder = output_dir_of_job(file, flags);
  // A run's run.yaml is next to its model, even if the folder has been moved.
  const auto names_a_folder = [](const Entry& flag) {
    return flag.info != nullptr && flag.info->key == "output_dir";
  };
  if (path.filename() == settings_file &&
      std::filesystem::exists(path.parent_path() / "status.json") &&
      std::ranges::none_of(flags, names_a_folder)) {
    folder = path.has_parent_path() ? path.parent_path().string() : ".";
  }
  if (!folder) return std::nullopt;
  if (std::error_code absent; !std::filesystem::exists(Path(*folder) / settings_file, absent)) {
    notes.push_back(
        fmt::format("{} holds no run yet, so the job's starting model is used.", *folder));
    return std::nullopt;
  }
  notes.push_back(
      fmt::format("using the job's trained model in {}, with the chat template that it was saved "
                  "with. Pass --model to use another model.",
                  *folder));
  return Entry{find_setting("model"), "model", "the job's output_dir", *folder};
}

}  // namespace

Settings read_settings(Command command, std::span<const std::string> arguments) {
  const bool is_export = command == Command::export_model;
  Names positional;
  if (is_export) positional = {"model", "output_dir"};
  if (command == Command::push) positional = {"model", "hub_model_id"};
  const CommandLine line = parse_command_line(arguments, positional);
  std::vector<Entry> written = line.file ? parse_yaml_file(*line.file) : std::vector<Entry>();
  for (const Entry& entry : line.config_objects) {
    std::erase_if(written,
                  [&](const Entry& own) { return own.info != nullptr && own.info == entry.info; });
    written.push_back(entry);
  }
  auto [file, flags, notes] = translate(written, line.flags, command);
  // First, since its errors leave out the values, which may be secrets.
  const Mapping recorded_variables = apply_environment(file, flags);
  const std::vector<Entry> given_flags = flags;
  // All that is wrong is listed at once, so that one launch is enough to mend a file.
  Reading reading;
  Names problems = reading.try_apply(file, /*is_flags=*/false);
  const std::optional<Entry> model =
      problems.empty() ? trained_model(command, line.file.value_or(""), file, flags, reading.notes)
                       : std::nullopt;
  if (model) {
    flags.insert(flags.begin(), *model);
    reading.forget("chat_template");  // The saved model has the template that it was trained with.
  }
  const DataSettings in_file = reading.settings;
  std::ranges::move(reading.try_apply(flags, /*is_flags=*/true), std::back_inserter(problems));
  for (const Entry& entry : reading.foreign()) {
    if (auto refusal = refusal_of(entry, common_foreign_keys(), command))
      problems.push_back(*refusal);
  }
  forget_split_of_other_data(reading, command, in_file.dataset);
  // Naming the column for the rewards does not unname the others.
  if (Mapping& columns = reading.settings.columns;
      columns.size() == 1 && columns.contains("reference"))
    columns.insert(in_file.columns.begin(), in_file.columns.end());
  reading.settings.env = recorded_variables;
  std::ranges::move(notes_on_foreign_keys(reading.foreign(), common_foreign_keys(), command),
                    std::back_inserter(notes));
  // The job may be meant for another machine.
  if (reading.settings.print_config && find_setting("print_config")->used_by(command))
    reading.settings.prepare_only = true;
  std::ranges::move(combine_related_keys(reading, command), std::back_inserter(problems));
  refuse_settings(problems);
  notes.insert(notes.end(), reading.notes.begin(), reading.notes.end());
  const Settings& settings = reading.settings;
  if (is_export && (settings.model.empty() || settings.output_dir.empty())) {
    reject(
        "export needs a source, and a folder or FILE.gguf, as in: weft export "
        "runs/chat/checkpoint-20 model");
  }
  if (command == Command::push && (settings.model.empty() || settings.hub_model_id.empty())) {
    reject("push needs a folder and a repository, as in: weft push runs/chat you/your-model");
  }
  if (settings.model.empty() && command != Command::doctor) {
    reject("no model is given. Pass --model with a Hub id or a folder; --help lists the settings.");
  }
  if (placement_of(settings, command).process == 0) {
    for (const std::string& note : notes) log::info("note: {}", note);
    mention_unused(command, given_flags, settings, model.has_value());
  }
  return settings;
}

LaunchSettings salvage_launch_settings(std::span<const std::string> arguments) {
  Settings settings;
  const auto take = [&](std::span<const std::string> some) {
    try {
      const CommandLine line = parse_command_line(some);
      // A pipe has been read already, and opening it again would block.
      std::error_code ignored;
      const bool is_file = line.file && some.data() == arguments.data() &&
                           std::filesystem::is_regular_file(*line.file, ignored);
      for (const Entry& entry : is_file ? parse_yaml_file(*line.file) : line.flags) {
        if (entry.info != nullptr && entry.info->is_per_host)
          entry.info->assign(settings, entry.value);
      }
      return true;
    } catch (const InputError&) {
      return false;
    }
  };
  for (size_t index = 0; index < arguments.size(); ++index) {
    if (!take(arguments.subspan(index, 1)) && index + 1 < arguments.size())
      take(arguments.subspan(index, 2));
  }
  return {1, settings.coordinator_address, settings.num_processes, settings.process_id};
}

Placement placement_of(const Settings& settings, Command command) {
  if (!is_launched(command) || settings.prepare_only) return {};
  // One answer needs no more than one device, whatever a launcher has set.
  if (settings.answers_one_user(command) && settings.nproc == 1 && !settings.num_processes &&
      settings.mesh == all_along_fsdp)
    return {.on_gpus = usable_gpus(settings) > 0};
  const LaunchSettings launch{settings.nproc, settings.coordinator_address, settings.num_processes,
                              settings.process_id, usable_gpus(settings)};
  return uses_tpus(settings) ? find_placement_in_pod(launch) : find_placement(launch);
}

bool is_template_text(std::string_view value) {
  return value.find("{{") != std::string::npos || value.find("{%") != std::string::npos;
}

bool is_gguf_name(std::string_view path) { return lower_case(path).ends_with(".gguf"); }

Settings settings_from_json(const Json& values) {
  Settings settings;
  for (const auto& [key, value] : values.items()) {
    const bool is_literal = value.is_number() || value.is_boolean();
    const SettingInfo* info = find_setting(key);
    if (info != nullptr) info->assign(settings, is_literal ? Json(value.dump()) : value);
  }
  return settings;
}

}  // namespace weft
