#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "weft/base/range.h"

namespace weft::tokenizer {

/// A regular expression in Oniguruma's syntax, as tokenizer.json has it. Thread-safe.
class Regex {
 public:
  /// Throws std::invalid_argument with the reason if the expression is malformed.
  explicit Regex(std::string_view expression);

  /// The first match at or after byte `from` of valid UTF-8.
  std::optional<Range> find(std::string_view text, int64_t from) const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace weft::tokenizer
