#pragma once

#include "weft/tokenizer/pattern.h"
#include "weft/tokenizer/pre_tokenizer.h"

namespace weft::tokenizer {

/// What a split does with the delimiters.
enum class Behavior { removed, isolated, merged_with_previous, merged_with_next, contiguous };

/// Defaults to `isolated` if the field is missing.
Behavior read_behavior(const Field& field);

/// Cuts at the matches of a pattern, or with `invert` at what lies between them.
PreTokenizer::Step split_at(Pattern pattern, Behavior behavior, bool invert = false);

}  // namespace weft::tokenizer
