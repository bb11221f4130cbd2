#pragma once

#include "weft/settings/setting_info.h"

namespace weft {

/// A key and its value as the user wrote them.
struct Entry {
  const SettingInfo* info;  ///< null for a foreign key
  std::string key;          ///< with underscores for dashes
  std::string where;        ///< such as `chat.yaml, line 3: "seed"` or `--seed`
  Json value;               ///< a string, lists or objects of strings, or null
};

struct CommandLine {
  std::optional<Path> file;
  std::vector<Entry> flags;
};

/// `positional` are the keys that arguments without a flag give, in turn.
CommandLine parse_command_line(std::span<const std::string> arguments, Names positional = {});

/// Like an entry's value; nothing if the text is no YAML.
std::optional<Json> parse_yaml_value(const std::string& text);

std::vector<Entry> parse_yaml_file(const Path& path);

}  // namespace weft
