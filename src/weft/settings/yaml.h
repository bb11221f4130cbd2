#pragma once

#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "weft/base/json.h"

namespace weft {

/// The size limit in bytes, for a text and for its values with aliases expanded.
constexpr size_t largest_yaml = 16'000'000;
constexpr size_t most_yaml_values = 1'000'000;

/// Cheap to copy: an alias shares the items of its anchor.
struct YamlNode {
  enum class Kind { null, text, list, map };

  Kind kind = Kind::null;
  int64_t line = 0;  ///< from 1
  std::shared_ptr<const std::string> scalar;
  std::shared_ptr<const std::vector<YamlNode>> children;  ///< a map's keys and values alternate

  /// The scalar as written; empty for a list or a map.
  std::string text() const { return scalar ? *scalar : ""; }
  /// Empty for anything but a list.
  std::span<const YamlNode> items() const;
  /// Keys and values, in order; empty for anything but a map.
  std::vector<std::pair<YamlNode, YamlNode>> members() const;
  /// A null node if this has no such key.
  YamlNode operator[](std::string_view key) const;

  /// Every scalar except null becomes a string. A key with two different values is a YamlError.
  Json to_strings() const;
};

/// The message has no file name; the caller adds it.
struct YamlError : std::runtime_error {
  YamlError(int64_t at, const std::string& cause) : std::runtime_error(cause), line(at) {}

  int64_t line;
};

/// Parses the documents in a text. Throws a YamlError if it is invalid or exceeds a limit.
std::vector<YamlNode> parse_yaml(std::string_view text, size_t most_values = most_yaml_values);

}  // namespace weft
