#pragma once

#include <string_view>

#include "weft/kernels/tensor.h"

// The optimized kernels read raw memory, so each checks its operands first.

namespace weft {

/// Which strides a kernel supports.
enum class Strides { contiguous, last_contiguous, contiguous_or_transposed, any };

/// Throws unless `x` is a CPU tensor with the given shape, dtype and strides.
void expect_tensor(std::string_view name, const Tensor& x, at::IntArrayRef shape, DType type,
                   Strides strides = Strides::contiguous);

/// Like `expect_tensor`, for a tensor that may be undefined.
void expect_optional(std::string_view name, const Tensor& x, at::IntArrayRef shape, DType type);

/// Throws unless `x` has `dims` dimensions.
void expect_dims(std::string_view name, const Tensor& x, int64_t dims);

/// Returns `type`, or throws if it is neither float32 nor bfloat16.
DType expect_compute_type(std::string_view name, DType type);

/// The number of elements in all dimensions except the last.
int64_t count_tokens(const Tensor& x);

/// The shape of `x`, with the last size replaced by `width`.
Shape with_width(const Tensor& x, int64_t width);

/// A contiguous CPU tensor whose values are not set.
Tensor uninitialized(at::IntArrayRef shape, DType type = at::kFloat);

}  // namespace weft
