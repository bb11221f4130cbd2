#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/settings/foreign_keys.h"
#include "weft/settings/related_keys.h"

namespace weft {
namespace {

/// A file serves several commands, but a flag was typed for this one.
void mention_unused(Command command, const std::vector<Entry>& flags, const Settings& settings) {
  Names unused;
  for (const Entry& flag : flags) {
    if (flag.info == nullptr) continue;
    if (!flag.info->used_by(command)) unused.push_back(flag.where);
    if (flag.info->key == "num_train_epochs" && settings.max_steps) {
      log::warn("max_steps is {}, which wins over {}. --max_steps -1 turns it off.",
                *settings.max_steps, flag.where);
    }
  }
  if (!unused.empty())
    log::warn("weft {} does not use {}.", name_of(command), fmt::join(unused, ", "));
}

}  // namespace

Settings read_settings(Command command, std::span<const std::string> arguments) {
  const bool is_export = command == Command::export_model;
  Names positional;
  if (is_export) positional = {"model", "output_dir"};
  if (command == Command::push) positional = {"model", "hub_model_id"};
  const CommandLine line = parse_command_line(arguments, positional);
  Reading reading;
  if (line.file) reading.apply(parse_yaml_file(*line.file), /*is_flags=*/false);
  reading.apply(line.flags, /*is_flags=*/true);
  Names notes = review_foreign_keys(reading.foreign(), command);
  combine_related_keys(reading, command);
  notes.insert(notes.end(), reading.notes.begin(), reading.notes.end());
  const Settings& settings = reading.settings;
  if (is_export && (settings.model.empty() || settings.output_dir.empty())) {
    reject("export needs a source and a folder, as in: weft export runs/chat/checkpoint-20 model");
  }
  if (command == Command::push && (settings.model.empty() || settings.hub_model_id.empty())) {
    reject("push needs a folder and a repository, as in: weft push runs/chat you/your-model");
  }
  if (settings.model.empty() && command != Command::doctor) {
    reject("no model is given. Pass --model with a Hub id or a folder; --help lists the settings.");
  }
  if (placement_of(settings, command).process == 0) {
    for (const std::string& note : notes) log::info("note: {}", note);
    mention_unused(command, line.flags, settings);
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
  const LaunchSettings launch{settings.nproc, settings.coordinator_address, settings.num_processes,
                              settings.process_id, usable_gpus(settings)};
  return uses_tpus(settings) ? find_placement_in_pod(launch) : find_placement(launch);
}

bool is_template_text(std::string_view value) {
  return value.find("{{") != std::string::npos || value.find("{%") != std::string::npos;
}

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
