#pragma once

#include <span>

#include "weft/kernels/cpu/matmul_unit.h"
#include "weft/kernels/cpu/matrix.h"

namespace weft {

/// result = left · right + bias, or result += left · right. Each matrix may have either dtype and
/// be transposed. An element of the result does not depend on the other rows and columns, or on
/// the number of threads.
struct Matmul {
  MatmulUnit unit;
  Matrix left;    ///< [rows, depth]
  Matrix right;   ///< [depth, columns]
  Matrix result;  ///< [rows, columns]; float32 if `accumulate`, and not transposed with a bias
  bool accumulate = false;
  const float* bias = nullptr;  ///< [columns]; null if `accumulate`
};

/// Runs on all free threads.
void multiply(const Matmul& matmul);

/// A grouped matmul: runs them all in one parallel region. They have one unit, and their results do
/// not overlap.
void multiply(std::span<const Matmul> matmuls);

/// The memory that each thread keeps for packing operands.
inline constexpr int64_t matmul_scratch_bytes = 4 << 20;

}  // namespace weft
