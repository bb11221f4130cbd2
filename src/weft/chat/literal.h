#pragma once

#include <optional>
#include <string_view>

#include "weft/base/json.h"

namespace weft {

/// Reads values from the start of a text, as models write them in tool calls. Nothing is evaluated.
class LiteralReader {
 public:
  explicit LiteralReader(std::string_view text) : rest_(text) {}

  std::string_view rest() const { return rest_; }

  /// Skips white space, and then `text` if it comes next.
  bool take(std::string_view text);

  /// Skips white space, and reads a function's or a key's name. Empty if there is none.
  std::string name();

  /// All up to `end`, which is skipped too.
  std::optional<std::string_view> until(std::string_view end);

  /// JSON, a Python literal, or Gemma's form with bare keys.
  std::optional<Json> value(int depth = 0);

  /// Pairs such as `a=1, b=2`, up to and including `end`.
  std::optional<Json> members(std::string_view sign, std::string_view end, int depth = 0);

 private:
  std::optional<Json> quoted(char quote);
  std::optional<Json> items(int depth);

  std::string_view rest_;
};

}  // namespace weft
