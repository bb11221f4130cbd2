#pragma once

#include <functional>
#include <limits>

#include "weft/settings/settings.h"

namespace weft {

/// The declaration of one setting, from declaration.inc.
struct SettingInfo {
  unsigned commands;       ///< a bit for each command that uses it
  unsigned common_in = 0;  ///< a bit for each command whose --help lists it first
  bool affects_result = false;
  bool affects_samples = false;  ///< it affects the result of a method that trains on samples
  bool is_path = false;          ///< a leading ~ is expanded
  bool is_per_host = false;      ///< differs between hosts, so run.yaml leaves it out
  bool is_regex = false;         ///< a comma inside brackets does not end a list item
  bool is_literal = false;       ///< no comma ends a list item
  double minimum = -std::numeric_limits<double>::infinity();
  double maximum = std::numeric_limits<double>::infinity();
  double below = std::numeric_limits<double>::infinity();
  Names choices;
  Mapping spellings;  ///< maps a value to other tools' names for it, separated by spaces
  Names aliases;
  std::string stands_for;     ///< the setting that this one is an alternative way to give
  std::string belongs_to;     ///< a flag for that setting discards the file's value of this one
  std::string shown_default;  ///< for the help, where the default is not a plain value
  std::string help;

  // These are derived from the setting's name and type.
  std::string key;
  bool is_switch = false;  ///< true or false, so its flag needs no value
  bool is_list = false;
  std::string python_type;
  /// Takes a string, lists or objects of strings, or null for the default. Throws an InputError
  /// that says only what was expected.
  std::function<void(Settings&, const Json&)> assign;
  /// Returns null if the setting has no value.
  std::function<Json(const Settings&)> get;

  /// Translates one of the `spellings` to weft's value. Any other value is unchanged.
  Json respell(const Json& value) const;

  bool affects_result_of(const Settings& settings) const {
    return affects_result || (affects_samples && settings.trains_on_samples());
  }

  bool used_by(Command command) const { return (commands >> static_cast<int>(command) & 1U) != 0; }
};

const std::vector<SettingInfo>& all_settings();

/// The setting's help text, default and aliases. Each alias is prefixed with `dashes`.
std::string explanation_of(const SettingInfo& info, std::string_view dashes);

/// A finite number, such as 1e-4 or 10_000.
std::optional<double> number_of(std::string text);
/// True or false, in any of YAML's spellings.
std::optional<bool> truth_of(std::string_view text);

/// By key or alias; null if there is none.
const SettingInfo* find_setting(std::string_view name);

}  // namespace weft
