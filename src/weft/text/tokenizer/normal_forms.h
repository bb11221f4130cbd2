#pragma once

#include "weft/text/tokenizer/aligned_text.h"

namespace weft::tokenizer {

/// One of Unicode's four: NFD has neither flag, and NFKC has both.
struct NormalForm {
  bool compatibility;
  bool composed;
};

AlignedText to_normal_form(AlignedView text, NormalForm form);

AlignedText to_lowercase(AlignedView text);

}  // namespace weft::tokenizer
