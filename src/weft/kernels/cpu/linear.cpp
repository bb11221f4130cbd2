#include <c10/core/GradMode.h>

#include "weft/base/profile.h"
#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/thin_matmul.h"

namespace weft {
namespace {

Tensor as_token_matrix(const Tensor& x) { return x.view({count_tokens(x), x.size(-1)}); }

/// The rows of a contiguous tensor. It is called too often in decoding to make a view.
Matrix token_rows(const Tensor& x) {
  const int64_t width = x.size(-1);
  return {x.data_ptr(), width > 0 ? x.numel() / width : count_tokens(x),
          width,        width,
          false,        x.scalar_type() == at::kBFloat16};
}

const float* bias_values(const Tensor& bias) {
  return bias.defined() ? bias.const_data_ptr<float>() : nullptr;
}

void expect_linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const DType compute = expect_compute_type("a linear layer's operand", x.scalar_type());
  expect_tensor("a linear layer's weight", weight, weight.sizes(),
                expect_compute_type("a linear layer's weight", weight.scalar_type()),
                Strides::contiguous_or_transposed);
  expect_tensor("a linear layer's operand", x, with_width(x, weight.size(1)), compute);
  expect_optional("a linear layer's bias", bias, {weight.size(0)}, at::kFloat);
}

/// x · weightᵀ + bias.
Tensor project(const Tensor& x, const Tensor& weight, const Tensor& bias, MatmulUnit unit,
               DType type, bool is_thin) {
  expect_linear(x, weight, bias);
  Tensor result = uninitialized(with_width(x, weight.size(0)), type);
  const Matmul matmul{.unit = unit,
                      .left = token_rows(x),
                      .right = Matrix::of(weight).t(),
                      .result = token_rows(result),
                      .bias = bias_values(bias)};
  is_thin ? multiply_thin({&matmul, 1}) : multiply(matmul);
  return result;
}

}  // namespace

Tensor CpuKernels::linear(const Tensor& x, const Tensor& weight, const Tensor& bias) const {
  const Profile::Section section("matmul");
  expect_dims("a linear layer's weight", weight, 2);
  return project(x, weight, bias, unit_for(x.scalar_type()), x.scalar_type(), decodes());
}

Tensor CpuKernels::token_logits(const Tensor& x, const Tensor& weight) const {
  const Profile::Section section("head, logits");
  expect_dims("the head's weight", weight, 2);
  return project(x, weight, {}, unit_for(x.scalar_type()), at::kFloat, decodes());
}

bool CpuKernels::quantized_linear(const Tensor& x, const std::optional<PackedFloats>& code,
                                  const PackedBox& box, const Tensor& bias,
                                  const Tensor& output) const {
  if (!decodes()) return false;
  const DType compute = expect_compute_type("a linear layer's operand", x.scalar_type());
  expect_tensor("a linear layer's operand", x, with_width(x, box.columns.size()), compute);
  expect_tensor("a linear layer's output", output, {count_tokens(x), box.rows.size()}, compute,
                Strides::last_contiguous);
  expect_optional("a linear layer's bias", bias, {box.rows.size()}, at::kFloat);
  multiply_thin({.unit = unit_for(compute),
                 .left = token_rows(x),
                 .result = Matrix::of(output),
                 .bias = bias_values(bias)},
                QuantizedMatrix::of(code, box));
  return true;
}

Tensor CpuKernels::linear_backward_input(const Tensor& gradient, const Tensor& weight) const {
  const Profile::Section section("matmul, input gradient");
  const c10::NoGradGuard no_grad;
  expect_dims("a linear layer's weight", weight, 2);
  return project(gradient, weight.t(), {}, unit_for(gradient.scalar_type()), gradient.scalar_type(),
                 /*is_thin=*/false);
}

void CpuKernels::linear_backward_weight(const Tensor& gradient, const Tensor& x,
                                        const Tensor& weight_gradient,
                                        const Tensor& bias_gradient) const {
  const Profile::Section section("matmul, weight gradient");
  const c10::NoGradGuard no_grad;
  const DType compute = expect_compute_type("a linear layer's input", x.scalar_type());
  const int64_t out = gradient.size(-1);
  expect_tensor("a linear layer's input", x, x.sizes(), compute);
  expect_tensor("a linear layer's gradient", gradient, with_width(x, out), compute);
  expect_optional("a linear layer's bias gradient", bias_gradient, {out}, at::kFloat);

  const Tensor upstream = as_token_matrix(gradient);
  if (weight_gradient.defined()) {
    expect_tensor("a linear layer's weight gradient", weight_gradient, {out, x.size(-1)},
                  at::kFloat, Strides::contiguous_or_transposed);
    multiply({unit_for(compute), Matrix::of(upstream).t(), token_rows(x),
              Matrix::of(weight_gradient), /*accumulate=*/true});
  }
  if (bias_gradient.defined()) bias_gradient.add_(upstream.sum(0, /*keepdim=*/false, at::kFloat));
}

}  // namespace weft
