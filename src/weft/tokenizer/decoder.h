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

 private:
  std::vector<Step> steps_;
};

}  // namespace weft::tokenizer
