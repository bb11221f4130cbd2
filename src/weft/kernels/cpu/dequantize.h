#pragma once

#include <optional>

#include "weft/kernels/adapter_kernels.h"
#include "weft/kernels/cpu/matrix.h"

namespace weft {

/// A non-owning view of a `PackedBox`. Rows are counted from the box's first.
struct QuantizedMatrix {
  /// The format is NF4 if there is no `code`. Throws if the box lies outside its blocks.
  static QuantizedMatrix of(const std::optional<PackedFloats>& code, const PackedBox& box);

  /// Runs on the calling thread. `values` is not transposed.
  void dequantize(Range wanted, const Matrix& values) const;

  /// About where a row starts, and its size, for prefetching.
  const uint8_t* row(int64_t index) const {
    return blocks + (rows.begin + index) * width / block_values * block_bytes;
  }
  int64_t row_bytes() const { return width * block_bytes / block_values; }

  enum class Format { nf4, mxfp4, fp8 };

  Format format;
  const uint8_t* blocks;
  int64_t block_values;
  int64_t block_bytes;
  int64_t width;
  Range rows;
  Range columns;
};

}  // namespace weft
