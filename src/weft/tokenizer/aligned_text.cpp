#include "weft/tokenizer/aligned_text.h"

#include "weft/tokenizer/field.h"

namespace weft::tokenizer {

void reject_growth() {
  reject_damaged("the rules of tokenizer.json make a text more than 32 times as long as it was");
}

}  // namespace weft::tokenizer
