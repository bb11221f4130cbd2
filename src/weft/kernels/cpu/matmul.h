#pragma once

#include <c10/util/FunctionRef.h>

#include "weft/base/range.h"
#include "weft/kernels/tensor.h"

namespace weft {

/// result = left · right + bias, or result += left · right. Each matrix is contiguous or the
/// transposed view of a contiguous one.
struct Matmul {
  Tensor left;    ///< [rows, depth], float32 or bfloat16
  Tensor right;   ///< [depth, columns], same dtype as `left`
  Tensor result;  ///< [rows, columns], float32; without `accumulate`, may have the dtype of `left`
  Tensor bias;    ///< [columns], float32; undefined if `accumulate`
  bool accumulate = false;
};

/// Runs on all free threads, and sums in float32.
void multiply(const Matmul& matmul);

/// Whether a large matmul in this dtype repacks its operands into an internal layout.
bool packs_operands(DType type);

/// The implementations that `multiply` chooses from. They need a contiguous result and nonzero
/// sizes.
void multiply_float32(const Matmul& matmul);
void multiply_bfloat16(const Matmul& matmul);
/// Returns false, and does nothing, if it does not support the CPU or the shape.
bool multiply_pairs(const Matmul& matmul);

/// Splits the result into one rectangle per thread, and calls `work` on them in parallel. The split
/// takes into account that an operand that is not read in place costs more for each thread using
/// it.
void for_each_rectangle(const Matmul& matmul, bool reads_left_in_place,
                        c10::function_ref<void(Range, Range)> work);

}  // namespace weft
