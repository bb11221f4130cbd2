#pragma once

#include <utf8proc.h>

/// `tokenizers` has tables from Unicode 8, 9 and 16, and models were trained on the resulting ids.
/// These two functions reproduce those versions, but only for the characters where it matters:
/// marks, punctuation, controls, numbers, capitals, and characters that decompose.
namespace weft::tokenizer {

bool is_newer_than(int version, char32_t code);

utf8proc_category_t category_in(int version, char32_t code);

}  // namespace weft::tokenizer
