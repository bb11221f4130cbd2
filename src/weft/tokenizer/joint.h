#pragma once

#include <compare>

namespace weft::tokenizer {

/// Two neighbouring characters. A text can be cut between them if, whatever else it holds, the
/// left part gives the ids that it gives alone, and the rest depends on nothing before `left`.
/// Each stage of the pipeline answers for itself, and says no where it is in doubt.
struct Joint {
  char32_t left;
  char32_t right;

  auto operator<=>(const Joint&) const = default;
};

/// Whether a character is part of a pattern's match, over all texts that hold it.
enum class Matched { never, maybe, always };

}  // namespace weft::tokenizer
