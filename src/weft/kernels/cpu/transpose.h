#pragma once

#include <cstdint>

namespace weft {

/// Writes the transpose of a matrix of `rows` by `columns`. A stride is the distance between rows.
void transpose(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
               int64_t to_stride);

}  // namespace weft
