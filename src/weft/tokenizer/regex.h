#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "weft/base/range.h"

namespace weft::tokenizer {

/// A regular expression as tokenizer.json has them, in Oniguruma's syntax, and run by PCRE2.
/// Any thread may use one.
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
