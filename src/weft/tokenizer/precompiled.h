#pragma once

#include "weft/tokenizer/normalizer.h"

namespace weft::tokenizer {

/// SentencePiece's table of replacements, applied as `tokenizers` applies it.
Normalizer::Step read_precompiled(const Field& field);

}  // namespace weft::tokenizer
