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
    {"adam_epsilon", "adam_eps eps"},
    {"dataset", "data dataset_train train_data train_file data_path"},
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

bool is_flag(std::string_view argument) {
  // A prompt may start with dashes too, but then it has a space in it.
  return argument.starts_with("--") &&
         argument.substr(0, argument.find('=')).find(' ') == std::string_view::npos;
}

bool is_yaml_name(const std::string& argument) {
  const std::string name = lower_case(argument);
  return name.ends_with(".yaml") || name.ends_with(".yml");
}

Entry member_of(const std::string& file, const YamlNode& key, const YamlNode& value) {
  Entry entry{.key = key.text(),
              .where = fmt::format("{}, line {}: {}", file, key.line, excerpt(key.text())),
              .value = value.to_strings(),
              .file = file,
              .node = value};
  entry.node.line = key.line;
  return entry;
}

/// A JSON file whose values are read like YAML's.
void read_python_keywords(const Path& path, CommandLine& line) {
  const Json keywords = read_json_object(path);
  for (const auto& [key, value] : keywords.items()) {
    if (!is_among(key, "args peft_config")) {
      line.flags.emplace_back(entry_named(key, key)).value = value;
      continue;
    }
    for (const auto& [field, item] : value.items())
      line.config_objects.emplace_back(entry_named(field, fmt::format("{}.{}", key, field))).value =
          item;
  }
}

/// As in TRL, --no_X sets X to false. Empty for any other flag.
std::optional<Entry> negated_flag(const std::string& flag) {
  if (!flag.starts_with("--no_") && !flag.starts_with("--no-")) return std::nullopt;
  if (entry_named(flag.substr(2), flag).problem.empty()) return std::nullopt;
  Entry entry = entry_named(flag.substr(5), flag);
  if (entry.info != nullptr && !entry.info->is_switch) return std::nullopt;
  entry.value = "false";
  return entry;
}

}  // namespace

Entry entry_named(std::string name, const std::string& where, const Names& others) {
  std::ranges::replace(name, '-', '_');
  const SettingInfo* setting = find_setting(name);
  if (setting != nullptr) return {setting, name, where};
  Names known = keys_in(common_foreign_keys());
  if (std::ranges::count(known, name) > 0) return {nullptr, name, where};
  known.insert(known.begin(), others.begin(), others.end());
  const std::optional<std::string> meant = meant_by(name, known);
  const char* dashes = where.starts_with("--") ? "--" : "";
  return {
      .key = name,
      .where = where,
      .problem = fmt::format("{} is not a setting{}; --help lists them all.", where,
                             meant ? fmt::format(". The nearest is {}{}", dashes, *meant) : "")};
}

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
      read_python_keywords(argument.substr(keywords_flag.size()), line);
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
    if (auto negated = sign == std::string::npos ? negated_flag(flag) : std::nullopt) {
      line.flags.push_back(*std::move(negated));
      continue;
    }
    Entry& entry = line.flags.emplace_back(entry_named(flag.substr(2), flag));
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
  for (Entry& flag : line.flags) flag.is_flag = true;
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

std::vector<Entry> read_yaml_keys(const Path& path) {
  std::vector<Entry> entries;
  try {
    for (const YamlNode& document : parse_yaml(read_settings_text(path))) {
      if (document.kind != YamlNode::Kind::map && document.kind != YamlNode::Kind::null) {
        reject("{} is not a settings file: expected lines such as \"model: NAME\".", path.string());
      }
      for (const auto& [key, value] : document.members())
        entries.push_back(member_of(path.string(), key, value));
    }
  } catch (const YamlError& error) {
    reject("{}, line {}: not valid YAML: {}.", path.string(), error.line, error.what());
  }
  return entries;
}

std::vector<Entry> parts_of(const Entry& entry) {
  std::vector<Entry> parts;
  if (entry.file.empty()) {
    for (const auto& [key, value] : entry.value.items()) {
      const std::string where =
          entry.value.is_object() ? fmt::format("{}.{}", entry.where, key) : entry.where;
      parts.push_back({.key = key, .where = where, .value = value, .is_flag = entry.is_flag});
    }
    return parts;
  }
  for (const auto& [key, value] : entry.node.members())
    parts.push_back(member_of(entry.file, key, value));
  for (const YamlNode& item : entry.node.items()) {
    YamlNode key{.line = item.line, .scalar = std::make_shared<const std::string>(entry.key)};
    parts.push_back(member_of(entry.file, key, item));
  }
  return parts;
}

std::vector<Entry> parse_yaml_file(const Path& path) {
  std::vector<Entry> entries = read_yaml_keys(path);
  for (Entry& entry : entries) {
    Entry named = entry_named(entry.key, entry.where);
    entry.info = named.info;
    entry.key = std::move(named.key);
    entry.problem = std::move(named.problem);
  }
  return entries;
}

}  // namespace weft
