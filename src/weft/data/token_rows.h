#pragma once

#include "weft/data/row_encoder.h"

namespace weft {

/// Reads a row that is tokenized already, without the padding at either end. Its masks choose among
/// the targets, and a packed row gives an example for each sequence.
EncodedRow read_token_row(const Json& row, const RowShape& shape, int64_t vocabulary,
                          LossScope scope);

}  // namespace weft
