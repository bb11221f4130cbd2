#include "weft/settings/entries.h"

#include <algorithm>
#include <ranges>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/settings/foreign_keys.h"
#include "weft/settings/settings_text.h"
#include "weft/settings/yaml.h"

namespace weft {
namespace {

constexpr std::string_view keywords_flag = "--python-keywords=";

/// Each setting with the words that people try for it. They are no aliases, since their units or
/// meanings may differ.
constexpr auto synonyms = std::to_array<std::pair<const char*, std::string_view>>({
    {"dataset", "data train_data train_file data_path"},
    {"learning_rate", "lr"},
    {"lora_alpha", "alpha"},
    {"lora_rank", "r rank"},
    {"lora_targets", "target_modules lora_target"},
    {"max_length", "sequence_len cutoff_len seq_len max_len context_length"},
    {"max_steps", "steps"},
    {"num_train_epochs", "epochs num_epochs"},
    {"output_dir", "output out_dir"},
    {"packing", "sample_packing"},
    {"scheduler", "lr_scheduler"},
    {"total_batch_size", "batch_size train_batch_size global_batch_size"},
});

/// A key that merely looks similar would be harmful advice.
std::optional<std::string> meant_by(const std::string& name, Names known) {
  for (const auto& [key, words] : synonyms) {
    if (is_among(name, words)) return key;
  }
  for (const SettingInfo& info : all_settings() | std::views::reverse) {
    known.insert(known.begin(), info.aliases.begin(), info.aliases.end());
    known.insert(known.begin(), info.key);
  }
  return misspelt(lower_case(name.substr(0, 100)), known);
}

/// An entry whose value is not filled in yet.
Entry entry_named(std::string name, const std::string& where, std::string_view dashes) {
  std::ranges::replace(name, '-', '_');
  const SettingInfo* setting = find_setting(name);
  if (setting != nullptr) return {setting, name, where};
  const Names foreign = foreign_keys();
  if (std::ranges::count(foreign, name) > 0) return {nullptr, name, where};
  const std::optional<std::string> meant = meant_by(name, foreign);
  return {
      .key = name,
      .where = where,
      .unknown = fmt::format("{} is not a setting{}; --help lists them all.", where,
                             meant ? fmt::format(". The nearest is {}{}", dashes, *meant) : "")};
}

bool is_flag(std::string_view argument) {
  // A prompt may start with dashes too, but then it has a space in it.
  return argument.starts_with("--") &&
         argument.substr(0, argument.find('=')).find(' ') == std::string_view::npos;
}

bool is_yaml_name(const std::string& argument) {
  const std::string name = lower_case(argument);
  return name.ends_with(".yaml") || name.ends_with(".yml");
}

}  // namespace

CommandLine parse_command_line(std::span<const std::string> arguments, Names positional) {
  CommandLine line;
  for (size_t next = 0; next < arguments.size();) {
    const std::string& argument = arguments[next++];
    if (!positional.empty() && !argument.starts_with('-') && !is_yaml_name(argument)) {
      const std::string& key = positional.front();
      line.flags.push_back({find_setting(key), key, excerpt(argument), argument});
      positional.erase(positional.begin());
      continue;
    }
    if (argument == "--config" && next < arguments.size() && !line.file) {  // as in TRL
      line.file = arguments[next++];
      continue;
    }
    if (argument.starts_with(keywords_flag)) {
      // From the Python API: a JSON file whose values are read like YAML's and count as flags.
      const Json keywords = read_json_object(argument.substr(keywords_flag.size()));
      for (const auto& [key, value] : keywords.items())
        line.flags.emplace_back(entry_named(key, key, "")).value = value;
      continue;
    }
    if (!is_flag(argument)) {
      if (line.file || argument.starts_with('-') || (next > 1 && !is_yaml_name(argument))) {
        reject("did not expect {}. Write settings as --key value, with quotes around spaces.",
               excerpt(argument));
      }
      line.file = argument;
      continue;
    }
    const size_t sign = argument.find('=');
    const std::string flag = argument.substr(0, sign);
    Entry& entry = line.flags.emplace_back(entry_named(flag.substr(2), flag, "--"));
    const bool is_switch = entry.info == nullptr || entry.info->is_switch;
    const bool is_list = entry.info == nullptr || entry.info->is_list;
    const auto value_follows = [&] { return next < arguments.size() && !is_flag(arguments[next]); };
    Json& value = entry.value;
    if (sign != std::string::npos) {
      value = argument.substr(sign + 1);
    } else if (value_follows() && !(is_switch && is_yaml_name(arguments[next]))) {
      value = arguments[next++];
    } else if (is_switch) {
      value = "true";
    } else {
      reject("{} needs a value.\n{}", flag, entry.info->help);
    }
    // The shell turns data/*.jsonl into several arguments.
    while (is_list && value_follows() && !is_yaml_name(arguments[next])) {
      if (value.is_string()) value = Json::array({value});
      value.push_back(arguments[next++]);
    }
  }
  return line;
}

std::optional<Json> parse_yaml_value(const std::string& text) {
  try {
    // This text may itself come from an alias, so its own aliases must not expand it further.
    const std::vector<YamlNode> documents = parse_yaml(text, /*most_values=*/text.size() + 1);
    return documents.empty() ? Json() : documents.front().to_strings();
  } catch (const YamlError&) {
    return std::nullopt;
  }
}

std::vector<Entry> parse_yaml_file(const Path& path) {
  std::vector<Entry> entries;
  try {
    for (const YamlNode& document : parse_yaml(read_settings_text(path))) {
      if (document.kind != YamlNode::Kind::map && document.kind != YamlNode::Kind::null) {
        reject("{} is not a settings file: expected lines such as \"model: NAME\".", path.string());
      }
      for (const auto& [key, value] : document.members()) {
        const std::string where =
            fmt::format("{}, line {}: {}", path.string(), key.line, excerpt(key.text()));
        entries.emplace_back(entry_named(key.text(), where, "")).value = value.to_strings();
      }
    }
  } catch (const YamlError& error) {
    reject("{}, line {}: not valid YAML: {}.", path.string(), error.line, error.what());
  }
  return entries;
}

}  // namespace weft
