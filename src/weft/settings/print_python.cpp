#include <fmt/ranges.h>

#include "weft/base/format.h"
#include "weft/settings/setting_info.h"

namespace weft {
namespace {

constexpr std::string_view python_preamble =
    R"("""The settings' types and help. `weft --help-python` writes this from their declaration."""

# fmt: off
# ruff: noqa: E501
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, TypedDict

from weft._types import Data, Functions, Prompts, Text
)";

/// The other two need a terminal, or never return.
bool has_python_function(Command command) {
  return command != Command::chat && command != Command::serve;
}

/// Such as "eval_train" for a setting of those two commands.
std::string users_of(const SettingInfo& info) {
  std::vector<std::string_view> users;
  for (const Command command : all_commands) {
    if (info.used_by(command) && has_python_function(command)) users.push_back(name_of(command));
  }
  return fmt::format("{}", fmt::join(users, "_"));
}

std::string python_field(const SettingInfo& info) {
  std::string type = info.python_type;
  if (info.key == "dataset" || info.key == "eval_dataset") type = "Data";
  if (info.key == "prompt") type = "Prompts";
  if (info.key == "reward_funcs" || info.key == "tools") type = "Functions";
  if (!info.choices.empty()) type = fmt::format("Literal[{:?}]", fmt::join(info.choices, ", "));
  if (info.key == "loss_type") type += " | Sequence[str]";
  return fmt::format("    {}: Annotated[{} | None, {}]\n", info.key, type,
                     Json(explanation_of(info, "")).dump());
}

}  // namespace

std::string settings_python() {
  Mapping groups;
  for (const SettingInfo& info : all_settings()) {
    // The functions always return values.
    if (!is_among(info.key, "json print_config") && !users_of(info).empty())
      groups[users_of(info)] += python_field(info);
  }
  std::string text(python_preamble);
  for (const auto& [users, fields] : groups) {
    text += fmt::format("\n\nclass _{}(TypedDict, total=False):\n{}", users, fields);
  }
  for (const Command command : all_commands) {
    if (!has_python_function(command)) continue;
    std::string name(name_of(command));
    Names bases;
    for (const auto& [users, fields] : groups) {
      if (users.find(name) != std::string::npos) bases.push_back('_' + users);
    }
    name[0] = static_cast<char>(std::toupper(name[0]));
    text += fmt::format("\n\nclass {}Settings({}):\n    pass\n", name, fmt::join(bases, ", "));
  }
  return text;
}

}  // namespace weft
