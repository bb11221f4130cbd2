#pragma once

#include <functional>
#include <string>
#include <vector>

#include "weft/tokenizer/field.h"

namespace weft::tokenizer {

/// Turns token strings back into text.
class Decoder {
 public:
  using Pieces = std::vector<std::string>;
  /// Every piece is valid UTF-8 before and after a step.
  using Step = std::function<void(Pieces&)>;

  explicit Decoder(const Field& field);

  std::string decode(Pieces tokens) const;

  /// See `Tokenizer::bytes_of`.
  std::string bytes_of(const std::string& token) const;

 private:
  std::vector<Step> steps_;
  bool is_byte_level_ = false;
  bool has_byte_fallback_ = false;
};

}  // namespace weft::tokenizer
