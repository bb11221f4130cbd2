#pragma once

#include "weft/tokenizer/aligned_text.h"
#include "weft/tokenizer/joint.h"

namespace weft::tokenizer {

/// One of the four Unicode normalization forms. NFD has neither flag, and NFKC has both.
struct NormalForm {
  bool compatibility;
  bool composed;
};

/// Appends to `result`.
void to_normal_form(AlignedView text, NormalForm form, AlignedText& result);

/// Whether both characters stay as they are, whatever surrounds them.
bool keeps(NormalForm form, Joint joint);

}  // namespace weft::tokenizer
