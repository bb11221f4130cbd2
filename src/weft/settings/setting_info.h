#pragma once

#include <functional>
#include <limits>

#include "weft/settings/settings.h"

namespace weft {

/// All that is declared of a setting.
struct SettingInfo {
  unsigned commands;  ///< a bit for each command that uses it
  bool affects_result = false;
  bool is_path = false;      ///< so ~ is the home folder
  bool is_per_host = false;  ///< says where a process runs, so run.yaml leaves it out
  bool is_regex = false;     ///< so a comma in brackets does not end an item of its list
  double minimum = -std::numeric_limits<double>::infinity();
  double maximum = std::numeric_limits<double>::infinity();
  double below = std::numeric_limits<double>::infinity();
  Names choices;
  Mapping spellings;  ///< for a value, other tools' words for it, with spaces between them
  Names aliases;
  std::string stands_for;     ///< the setting that this one is another way to give
  std::string belongs_to;     ///< a flag for that setting voids the file's value of this one
  std::string shown_default;  ///< where the default is no plain value
  std::string help;

  // These come from the field itself.
  std::string key;
  bool is_switch = false;  ///< true or false, so its flag needs no value
  bool is_list = false;
  std::string python_type;
  /// Takes a string, lists or objects of strings, or null for the default. Throws an InputError
  /// that says only what was expected.
  std::function<void(Settings&, const Json&)> assign;
  /// Null where the setting has no value.
  std::function<Json(const Settings&)> get;

  /// The value that one of the `spellings` stands for; any other stays as it is.
  Json respell(const Json& value) const;

  bool used_by(Command command) const { return (commands >> static_cast<int>(command) & 1U) != 0; }
};

const std::vector<SettingInfo>& all_settings();

/// Its meaning, default and other names, each of those after `dashes`.
std::string explanation_of(const SettingInfo& info, std::string_view dashes);

/// By key or alias; null if there is none.
const SettingInfo* find_setting(std::string_view name);

/// Whether `word` is among the `words`, which have spaces between them.
bool is_among(std::string_view word, std::string_view words);

}  // namespace weft
