#pragma once

#include "weft/data/row_encoder.h"

namespace weft {

/// Reads a pre-tokenized row, and strips the padding at both ends. The row's masks select the
/// targets. A packed row gives one example for each sequence.
EncodedRow read_token_row(const Json& row, const RowShape& shape, int64_t vocabulary,
                          LossScope scope);

}  // namespace weft
