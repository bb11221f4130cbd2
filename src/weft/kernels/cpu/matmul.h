#pragma once

#include <c10/util/FunctionRef.h>

#include "weft/base/range.h"
#include "weft/kernels/tensor.h"

namespace weft {

/// result = left · right + bias, or result += left · right. Each matrix is contiguous or the
/// transposed view of a contiguous one.
struct Matmul {
  Tensor left;    ///< [rows, depth], float32 or bfloat16
  Tensor right;   ///< [depth, columns], typed like `left`
  Tensor result;  ///< [rows, columns], float32, or typed like `left` if it is overwritten
  Tensor bias;    ///< [columns], float32; absent if `accumulate`
  bool accumulate = false;
};

/// Runs on all free threads, and sums in float32.
void multiply(const Matmul& matmul);

/// Whether a large product of that type copies its factors into a layout of its own.
bool packs_factors(DType type);

/// The routes that `multiply` chooses from. They need a contiguous result and no size of zero.
void multiply_float32(const Matmul& matmul);
void multiply_bfloat16(const Matmul& matmul);
/// Returns false, and does nothing, on a processor or for a shape that it does not suit.
bool multiply_pairs(const Matmul& matmul);

/// Calls `work` side by side, for each thread's rectangle of the result. A factor that
/// is not read in place costs more for each thread that needs it.
void for_each_rectangle(const Matmul& matmul, bool reads_left_in_place,
                        c10::function_ref<void(Range, Range)> work);

}  // namespace weft
