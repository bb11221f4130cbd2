#define HWY_TARGET_INCLUDE "weft/kernels/cpu/linear.cpp"

#include <c10/core/GradMode.h>

#include "weft/base/profile.h"
#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cpu/matmul.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/simd.h"
#include "weft/kernels/cpu/threads.h"

// With one token, each weight is used once, so the matmul is a single pass over the weight in its
// stored layout. It reads several rows at once to keep more memory loads in flight.

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {
namespace {

constexpr int streams = 4;

template <int count>
HWY_INLINE void add_dots(Row x, Row weight, int64_t first, int64_t spacing, float* result) {
  Vector totals[count];
#pragma GCC unroll 4
  for (Vector& total : totals) total = splat(0);
  for (int64_t i = 0; i < x.size(); i += lanes) {
    const Vector value = x.load(i);
#pragma GCC unroll 4
    for (int s = 0; s < count; ++s) {
      const Row row = weight.part((first + s * spacing) * x.size(), x.size());
      totals[s] = hn::MulAdd(value, row.load(i), totals[s]);
    }
  }
#pragma GCC unroll 4
  for (int s = 0; s < count; ++s) result[first + s * spacing] += sum_lanes(totals[s]);
}

template <int count>
HWY_INLINE void add_multiples(const float* x, Row weight, int64_t stride, Row result) {
  for (int64_t i = 0; i < result.size(); i += lanes) {
    Vector total = result.load(i);
#pragma GCC unroll 4
    for (int s = 0; s < count; ++s) {
      total = hn::MulAdd(splat(x[s]), weight.part(s * stride, result.size()).load(i), total);
    }
    result.store(i, total);
  }
}

/// Adds the range `outputs` of weight · x to the result. x and the result are float32.
void add_one_token(Range outputs, const Tensor& x, const Tensor& weight, const Tensor& result) {
  const Row weights(weight);
  float* totals = result.data_ptr<float>();
  if (weight.is_contiguous()) {
    const Row input(x);
    const int64_t spacing = outputs.size() / streams;
    for (int64_t row = outputs.begin; row < outputs.begin + spacing; ++row) {
      add_dots<streams>(input, weights, row, spacing, totals);
    }
    for (int64_t row = outputs.begin + streams * spacing; row < outputs.end; ++row) {
      add_dots<1>(input, weights, row, 0, totals);
    }
    return;
  }
  const float* input = x.const_data_ptr<float>();
  const Row mine(totals + outputs.begin, outputs.size());
  const int64_t stride = weight.size(0);
  int64_t i = 0;
  for (; i + streams <= x.numel(); i += streams) {
    add_multiples<streams>(input + i, weights.part(i * stride + outputs.begin, 0), stride, mine);
  }
  for (; i < x.numel(); ++i) {
    add_multiples<1>(input + i, weights.part(i * stride + outputs.begin, 0), stride, mine);
  }
}

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {
namespace {

HWY_EXPORT(add_one_token);

Tensor as_matrix(const Tensor& x) { return x.view({count_tokens(x), x.size(-1)}); }

/// The result is float32.
Tensor project_one_token(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Tensor input = x.to(at::kFloat);
  Tensor result = uninitialized(with_width(x, weight.size(0)));
  bias.defined() ? result.copy_(bias) : result.zero_();
  for_each_range(weight.size(0), weight.size(1), [&](Range outputs) {
    HWY_DYNAMIC_DISPATCH(add_one_token)(outputs, input, weight, result);
  });
  return result;
}

/// Checks the operands, and returns the compute dtype.
DType expect_linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const DType compute = expect_compute_type("a linear layer's operand", x.scalar_type());
  expect_tensor("a linear layer's weight", weight, weight.sizes(),
                expect_compute_type("a linear layer's weight", weight.scalar_type()),
                Strides::contiguous_or_transposed);
  expect_tensor("a linear layer's operand", x, with_width(x, weight.size(1)), compute);
  expect_optional("a linear layer's bias", bias, {weight.size(0)}, at::kFloat);
  return compute;
}

/// x · weightᵀ + bias.
Tensor project(const Tensor& x, const Tensor& weight, const Tensor& bias, MatmulUnit unit) {
  const DType compute = expect_linear(x, weight, bias);
  const bool rounds_weight = weight.element_size() > x.element_size();
  if (count_tokens(x) == 1 && !rounds_weight) return project_one_token(x, weight, bias).to(compute);
  Tensor result = uninitialized(with_width(x, weight.size(0)), compute);
  multiply({.unit = unit,
            .left = Matrix::of(as_matrix(x)),
            .right = Matrix::of(weight).t(),
            .result = Matrix::of(as_matrix(result)),
            .bias = bias.defined() ? bias.const_data_ptr<float>() : nullptr});
  return result;
}

}  // namespace

Tensor CpuKernels::linear(const Tensor& x, const Tensor& weight, const Tensor& bias) const {
  const Profile::Section section("matmul");
  const c10::NoGradGuard no_grad;
  expect_dims("a linear layer's weight", weight, 2);
  return project(x, weight, bias, unit_for(x.scalar_type()));
}

Tensor CpuKernels::token_logits(const Tensor& x, const Tensor& weight) const {
  expect_tensor("the head's input", x, {1, weight.size(1)}, expect_linear(x, weight, {}));
  return project_one_token(
      x, weight.element_size() > x.element_size() ? weight.to(x.dtype()) : weight, {});
}

Tensor CpuKernels::linear_backward_input(const Tensor& gradient, const Tensor& weight) const {
  const Profile::Section section("matmul, input gradient");
  const c10::NoGradGuard no_grad;
  expect_dims("a linear layer's weight", weight, 2);
  return project(gradient, weight.t(), {}, unit_for(gradient.scalar_type()));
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

  const Tensor upstream = as_matrix(gradient);
  if (weight_gradient.defined()) {
    expect_tensor("a linear layer's weight gradient", weight_gradient, {out, x.size(-1)},
                  at::kFloat, Strides::contiguous_or_transposed);
    multiply({unit_for(compute), Matrix::of(upstream).t(), Matrix::of(as_matrix(x)),
              Matrix::of(weight_gradient), /*accumulate=*/true});
  }
  if (bias_gradient.defined()) bias_gradient.add_(upstream.sum(0, /*keepdim=*/false, at::kFloat));
}

}  // namespace weft
#endif
