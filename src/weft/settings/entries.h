#pragma once

#include "weft/settings/setting_info.h"

namespace weft {

/// A key and its value as the user wrote them.
struct Entry {
  const SettingInfo* info;  ///< null for another tool's key (see foreign_keys.h)
  std::string key;          ///< with underscores for dashes
  std::string where;        ///< such as `chat.yaml, line 3: "seed"` or `--seed`
  Json value;               ///< a string, lists or objects of strings, or null
  std::string unknown;      ///< for a key that no tool has: the message about it
};

struct CommandLine {
  std::optional<Path> file;
  std::vector<Entry> flags;
};

/// `positional` lists the keys that arguments without a flag are assigned to, in order.
CommandLine parse_command_line(std::span<const std::string> arguments, Names positional = {});

/// Parses text into the form of `Entry::value`. Returns nullopt if the text is not valid YAML.
std::optional<Json> parse_yaml_value(const std::string& text);

std::vector<Entry> parse_yaml_file(const Path& path);

}  // namespace weft
