#include <fmt/ranges.h>

#include "weft/base/format.h"
#include "weft/base/random.h"
#include "weft/settings/setting_info.h"

namespace weft {
namespace {

/// JSON is YAML too, but YAML 1.1 readers take 1e-08 for text unless it has a point.
std::string yaml_value(const Json& value) {
  std::string text = value.dump(-1, ' ', false, Json::error_handler_t::replace);
  if (value.is_number_float() && text.find('.') == std::string::npos) {
    text.insert(text.find('e'), ".0");
  }
  return text;
}

std::string default_of(const SettingInfo& info) {
  const Json value = info.get(Settings{});
  if (!info.shown_default.empty() || value.is_null()) return info.shown_default;
  if (value.is_number_float()) return fmt::format("{}", value.get<double>());
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::string meaning_of(const SettingInfo& info) {
  if (info.choices.empty()) return info.help;
  return fmt::format("{} Choices: {}.", info.help, fmt::join(info.choices, ", "));
}

}  // namespace

std::string_view name_of(Command command) {
  return std::array{"train",  "eval", "data", "generate", "doctor",
                    "export", "plan", "push", "chat",     "serve"}[static_cast<int>(command)];
}

bool is_launched(Command command) {
  return command != Command::plan && find_setting("nproc")->used_by(command);
}

Json to_json(const Settings& settings, Command command) {
  Json values = Json::object();
  for (const SettingInfo& info : all_settings()) {
    if (is_among(info.key, "dialect print_config")) continue;  // They are not part of the job.
    const Json value = info.get(settings);
    if (info.used_by(command) && !value.is_null()) values[info.key] = value;
  }
  return values;
}

std::string to_yaml(const Settings& settings, Command command) {
  const Json values = to_json(settings, command);
  std::string text;
  for (const auto& [key, value] : values.items()) {
    if (find_setting(key)->is_per_host || key == "per_device_train_batch_size") continue;
    if (key == "max_steps" && settings.max_training_steps) continue;
    text += fmt::format("{}: {}\n", key, yaml_value(value));
  }
  return text;
}

std::string to_short_yaml(Settings settings) {
  settings.prepare_only = false;
  if (settings.truncation == (settings.max_length > 0)) settings.truncation.reset();
  if (settings.max_training_steps) settings.max_steps.reset();
  const Json values = to_json(settings, Command::train);
  std::string text;
  for (const auto& [key, value] : values.items()) {
    const bool is_usual = value == find_setting(key)->get(Settings{});
    if (is_usual && !(key == "shuffle" && settings.dataset_streaming)) continue;
    if (!key.ends_with("dataset_options")) {
      text += fmt::format("{}: {}\n", key, yaml_value(value));
      continue;
    }
    text += key + ":\n";
    for (const Json& options : value) {
      const char* start = "  - ";
      if (options.empty()) text += "  - {}\n";
      for (const auto& [name, option] : options.items())
        text += fmt::format("{}{}: {}\n", std::exchange(start, "    "), name, yaml_value(option));
    }
  }
  return text;
}

std::string result_hash(const Settings& settings) {
  Settings same_result = settings;
  RandomKey hash(0);
  // The same command must find its run again on another number of devices.
  if (const auto rows = settings.per_device_train_batch_size) {
    same_result.total_batch_size = *rows;
    hash = hash.fold("per device");
  }
  if (same_result.load_in_4bit == false) same_result.load_in_4bit.reset();
  // Like `dataset_streaming` itself, the order that it implies does not rename a run.
  if (same_result.dataset_streaming) same_result.shuffle = true;
  if (same_result.max_length == 0) same_result.max_length.reset();
  same_result.total_batch_size *= std::exchange(same_result.gradient_accumulation_steps, 1);
  for (const SettingInfo& info : all_settings()) {
    // Defaults are left out, so that a new setting does not rename old runs.
    const Json value = info.get(same_result);
    // Whether the run trains on samples may depend on the data, which has not been read.
    const bool may_sample = !settings.reward_funcs.empty() || !settings.teacher_model.empty();
    if ((info.affects_result || (info.affects_samples && may_sample)) &&
        value != info.get(Settings{})) {
      hash = hash.fold(info.key).fold(yaml_value(value));
    }
  }
  return fmt::format("{:08x}", hash.bits(0) >> 32);
}

std::string explanation_of(const SettingInfo& info, std::string_view dashes) {
  std::string text = meaning_of(info);
  if (const std::string shown = default_of(info); !shown.empty()) {
    text += fmt::format(" (default: {})", shown);
  }
  for (const std::string& alias : info.aliases) {
    text += fmt::format("{}{}{}", alias == info.aliases.front() ? " Also: " : ", ", dashes, alias);
  }
  std::erase(text, '`');
  return text;
}

std::string settings_help(Command command) {
  constexpr size_t indent = 33;
  std::string common;
  std::string others;
  for (const SettingInfo& info : all_settings()) {
    if (!info.used_by(command)) continue;
    const std::string text = explanation_of(info, "--");
    const bool is_common = (info.common_in >> static_cast<int>(command) & 1U) != 0;
    (is_common ? common : others) +=
        fmt::format("  --{:{}}{}\n", info.key, indent - 4, wrap(text, indent, 100));
  }
  return fmt::format("Common settings:\n{}\nOther settings:\n{}", common, others);
}

std::string settings_markdown() {
  std::string table =
      "| key | default | also accepted | commands | meaning |\n|---|---|---|---|---|\n";
  for (const SettingInfo& info : all_settings()) {
    std::vector<std::string_view> users;
    for (const Command command : all_commands) {
      const bool is_implied = command == Command::plan && info.used_by(Command::train);
      if (info.used_by(command) && !is_implied) users.push_back(name_of(command));
    }
    if (info.used_by(Command::data) && info.used_by(Command::export_model)) {
      users = {info.used_by(Command::push) ? "all but doctor" : "all but push and doctor"};
    }
    std::string shown = default_of(info);
    if (shown.find('<') != std::string::npos) shown = fmt::format("`{}`", shown);
    const std::string aliases =
        info.aliases.empty() ? "" : fmt::format("`{}`", fmt::join(info.aliases, "`, `"));
    table += fmt::format("| `{}` | {} | {} | {} | {} |\n", info.key, shown, aliases,
                         fmt::join(users, ", "), meaning_of(info));
  }
  return table;
}

}  // namespace weft
