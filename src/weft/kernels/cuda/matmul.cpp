#include "weft/kernels/cuda/matmul.h"

#include <climits>

#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/profile.h"
#include "weft/kernels/cuda/cuda_kernels.h"

namespace weft {
namespace {

/// Whether x is column-major. The stride of a dimension of size 1 is meaningless.
bool lies_by_columns(const Tensor& x) {
  return (x.size(0) == 1 || x.stride(0) == 1) && (x.size(1) == 1 || x.stride(1) >= x.size(0));
}

int as_blas_size(int64_t size) {
  if (size > INT_MAX) fail("a matmul's side is {}; cuBLAS takes at most {}", size, INT_MAX);
  return static_cast<int>(size);
}

int column_stride(const Tensor& x) {
  if (!lies_by_columns(x)) fail("a matmul got a matrix with the strides {}", x.strides().vec());
  return as_blas_size(x.size(1) == 1 ? x.size(0) : x.stride(1));
}

Gemm::Factor as_factor(Gpu& gpu, const Tensor& x) {
  const bool is_transposed = !lies_by_columns(x);
  return {gpu.address_of(x, Use::reads), column_stride(is_transposed ? x.t() : x), is_transposed};
}

void check_matmul(const Gpu& gpu, const Tensor& a, const Tensor& b, const Tensor& result) {
  const DType type = a.scalar_type();
  const bool fits = a.size(1) == b.size(0) && result.size(0) == a.size(0) &&
                    result.size(1) == b.size(1) && b.scalar_type() == type &&
                    (result.scalar_type() == type || result.scalar_type() == at::kFloat);
  const auto is_here = [&](const Tensor& x) { return x.device() == gpu.device(); };
  if (fits && is_here(a) && is_here(b) && is_here(result)) return;
  fail("cannot multiply {}{} by {}{} into {}{}", a.toString(), a.sizes().vec(), b.toString(),
       b.sizes().vec(), result.toString(), result.sizes().vec());
}

Tensor empty_with_width(const Tensor& x, int64_t width) {
  Shape shape = x.sizes().vec();
  shape.back() = width;
  return x.new_empty(shape);
}

}  // namespace

void multiply_on(Gpu& gpu, const Tensor& a, const Tensor& b, const Tensor& result, Result how,
                 double scale) {
  check_matmul(gpu, a, b, result);
  if (a.size(1) == 0 && how == Result::replaces) result.zero_();
  if (a.size(1) == 0 || result.numel() == 0) return;
  // BLAS writes column-major, so a row-major result is computed as (a · b)ᵀ = bᵀ · aᵀ.
  const bool is_transposed = !lies_by_columns(result);
  const Tensor first = is_transposed ? b.t() : a;
  const Tensor second = is_transposed ? a.t() : b;
  const Tensor target = is_transposed ? result.t() : result;
  gpu.multiply({.m = as_blas_size(target.size(0)),
                .n = as_blas_size(target.size(1)),
                .k = as_blas_size(first.size(1)),
                .a = as_factor(gpu, first),
                .b = as_factor(gpu, second),
                .c = gpu.address_of(target, Use::writes),
                .c_stride = column_stride(target),
                .factor_type = a.scalar_type(),
                .result_type = result.scalar_type(),
                .alpha = static_cast<float>(scale),
                .beta = how == Result::adds ? 1.F : 0.F});
}

Tensor CudaKernels::linear(const Tensor& x, const Tensor& weight, const Tensor& bias) const {
  const Profile::Section section("matmul");
  if (lacks(Operation::matmul)) return ReferenceKernels::linear(x, weight, bias);
  Tensor output = empty_with_width(x, weight.size(0));
  if (bias.defined()) output.copy_(bias);
  multiply_on(gpu_, as_matrix(x), weight.to(x.scalar_type()).t(), as_matrix(output),
              bias.defined() ? Result::adds : Result::replaces);
  return output;
}

Tensor CudaKernels::token_logits(const Tensor& x, const Tensor& weight) const {
  if (lacks(Operation::matmul)) return ReferenceKernels::token_logits(x, weight);
  Tensor logits = x.new_empty({x.size(0), weight.size(0)}, at::kFloat);
  multiply_on(gpu_, x, weight.to(x.scalar_type()).t(), logits, Result::replaces);
  return logits;
}

Tensor CudaKernels::linear_backward_input(const Tensor& gradient, const Tensor& weight) const {
  const Profile::Section section("matmul, input gradient");
  if (lacks(Operation::matmul_backward))
    return ReferenceKernels::linear_backward_input(gradient, weight);
  Tensor result = empty_with_width(gradient, weight.size(1));
  multiply_on(gpu_, as_matrix(gradient), weight, as_matrix(result), Result::replaces);
  return result;
}

void CudaKernels::linear_backward_weight(const Tensor& gradient, const Tensor& x,
                                         const Tensor& weight_gradient,
                                         const Tensor& bias_gradient) const {
  const Profile::Section section("matmul, weight gradient");
  if (lacks(Operation::matmul_backward)) {
    ReferenceKernels::linear_backward_weight(gradient, x, weight_gradient, bias_gradient);
    return;
  }
  const Tensor upstream = as_matrix(gradient);
  if (weight_gradient.defined())
    multiply_on(gpu_, upstream.t(), as_matrix(x), weight_gradient, Result::adds);
  if (bias_gradient.defined()) bias_gradient.add_(upstream.sum(0, false, at::kFloat));
}

}  // namespace weft
