#pragma once

#include <atomic>

#include "weft/kernels/cpu/dequantize.h"
#include "weft/kernels/cpu/matmul.h"

namespace weft {

/// The outputs of a thin matmul that are left of one thread's share.
struct alignas(64) ThinShare {
  Range take(int64_t outputs) {
    const int64_t first = next.fetch_add(outputs, std::memory_order_relaxed);
    return {first, std::min(first + outputs, end)};
  }

  std::atomic<int64_t> next;
  int64_t end;
};

/// `multiply` for few rows, as in decoding, where reading the weight takes most of the time. It
/// reads the right operand once, where it is stored, and packs nothing. An element of the result
/// does not depend on the other rows and columns, but its rounding differs from `multiply`'s.
/// Neither the left operand nor the result is transposed, and nothing accumulates.
void multiply_thin(std::span<const Matmul> matmuls);

/// The same, where the right operand is the transpose of `weight`.
void multiply_thin(const Matmul& matmul, const QuantizedMatrix& weight);

}  // namespace weft
