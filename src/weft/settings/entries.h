#pragma once

#include "weft/settings/setting_info.h"
#include "weft/settings/yaml.h"

namespace weft {

/// A key and its value as the user wrote them.
struct Entry {
  const SettingInfo* info;  ///< null for another tool's key (see foreign_keys.h)
  std::string key;          ///< with underscores for dashes
  std::string where;        ///< such as `chat.yaml, line 3: "seed"` or `--seed`
  Json value;               ///< a string, lists or objects of strings, or null
  std::string problem;      ///< the error message, if the key is unknown or cannot be translated
  bool is_flag = false;
  std::string file;  ///< empty unless it comes from a YAML file
  YamlNode node;     ///< in that file, for the lines of nested keys
};

/// An entry whose value is not filled in yet. `others` are further keys that may have been meant.
Entry entry_named(std::string name, const std::string& where, const Names& others = {});

struct CommandLine {
  std::optional<Path> file;
  std::vector<Entry> flags;
  std::vector<Entry> config_objects;  ///< Python's `args` and `peft_config`, which count as a file
};

/// `positional` lists the keys that arguments without a flag are assigned to, in order.
CommandLine parse_command_line(std::span<const std::string> arguments, Names positional = {});

/// Parses text into the form of `Entry::value`. Returns nullopt if the text is not valid YAML.
std::optional<Json> parse_yaml_value(const std::string& text);

/// The file's keys, which are not yet looked up among the settings.
std::vector<Entry> read_yaml_keys(const Path& path);
/// The members of a mapping or the items of a list, likewise.
std::vector<Entry> parts_of(const Entry& entry);

std::vector<Entry> parse_yaml_file(const Path& path);

}  // namespace weft
