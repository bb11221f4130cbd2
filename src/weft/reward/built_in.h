#pragma once

#include <functional>
#include <optional>
#include <string>

namespace weft {

/// A reward function that needs no Python. It gives 0 or 1, and looks only at what follows any
/// <think> block.
struct BuiltInReward {
  /// Null if `spec` names none. Throws an InputError for a bad regex.
  static std::optional<BuiltInReward> named(const std::string& spec);

  std::string name;
  bool needs_reference;
  /// Gives nothing if the reference cannot be used.
  std::function<std::optional<bool>(std::string_view completion, std::string_view reference)>
      passes;
};

inline constexpr const char* built_in_rewards =
    "exact_match, last_number, valid_json, regex:PATTERN";

}  // namespace weft
