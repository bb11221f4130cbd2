#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weft/base/json.h"

namespace weft {

using Names = std::vector<std::string>;
using Mapping = std::map<std::string, std::string>;

enum class Command { train, eval, data, generate };

/// One field for each line of declaration.inc.
struct Settings {
  // NOLINTNEXTLINE(bugprone-macro-parentheses)
#define WEFT_SETTING(type, key, fallback, ...) type key = fallback;
#include "weft/settings/declaration.inc"
#undef WEFT_SETTING
};

/// Reads `[FILE.yaml] [--key value]…`; flags win over the file. Settings that stand for another
/// one are folded into it.
Settings read_settings(Command command, std::span<const std::string> arguments);

/// Every setting that has a value and that the command uses.
Json to_json(const Settings& settings, Command command);
Settings settings_from_json(const Json& values);

/// A file that `read_settings` reads back to the same settings.
std::string to_yaml(const Settings& settings, Command command);

/// Eight hex digits from the settings that decide the maths.
std::string maths_hash(const Settings& settings);

std::string settings_help(Command command);

/// The table in docs/settings.md.
std::string settings_markdown();

std::string_view name_of(Command command);

}  // namespace weft
