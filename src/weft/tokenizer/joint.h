#pragma once

#include <compare>

namespace weft::tokenizer {

/// The boundary between two adjacent characters. A text can be cut there if, whatever else it
/// contains, the left part gives the same ids as it does alone, and the rest depends on nothing
/// before `left`. Each stage of the pipeline decides this for itself, and says no when in doubt.
struct Joint {
  char32_t left;
  char32_t right;

  auto operator<=>(const Joint&) const = default;
};

/// Whether a character is part of a pattern's match, across all texts that contain it.
enum class Matched { never, maybe, always };

}  // namespace weft::tokenizer
