#include "weft/kernels/reference/reference_kernels.h"

#include <numbers>

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <c10/core/GradMode.h>

#include "weft/base/error.h"

namespace weft {
namespace {

Tensor last_mean(const Tensor& x) { return x.mean(-1, /*keepdim=*/true); }

struct Standardized {
  Tensor values;
  Tensor inverse_deviation;
};

Standardized standardize(const Tensor& x, const Norm& norm) {
  const Tensor centred = norm.kind == NormKind::layer ? x.sub(last_mean(x)) : x;
  const Tensor inverse_deviation = last_mean(centred.square()).add(norm.epsilon).rsqrt();
  return {centred.mul(inverse_deviation), inverse_deviation};
}

/// Every activation is x times a gate.
struct Gate {
  Tensor value;
  Tensor slope;
};

Gate gate_of(const Tensor& x, Activation activation) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  switch (activation) {
    case Activation::silu: return {x.sigmoid(), x.sigmoid().mul(x.neg().sigmoid())};
    case Activation::gelu:
      return {x.div(sqrt2).erf().add(1).div(2), x.square().div(-2).exp().mul(inv_sqrtpi / sqrt2)};
    case Activation::gelu_tanh: {
      constexpr double cubic = 0.044715;
      constexpr double factor = 2 * sqrt2 * inv_sqrtpi;
      const Tensor inner = x.add(x.pow(3), cubic).mul(factor);  // (1 + tanh y) / 2 = sigmoid 2y
      const Tensor inner_slope = x.square().mul(3 * cubic).add(1).mul(factor);
      return {inner.sigmoid(), inner.sigmoid().mul(inner.neg().sigmoid()).mul(inner_slope)};
    }
    case Activation::relu: return {as_float32(x.gt(0)), x.new_zeros({})};
    case Activation::relu2: return {x.relu(), as_float32(x.gt(0))};
    case Activation::clamped_swiglu: {
      const Gate gate = gate_of(x.mul(swiglu_alpha), Activation::silu);
      return {gate.value, gate.slope.mul(swiglu_alpha)};
    }
  }
  fail("unknown activation {}", static_cast<int>(activation));
}

/// The input of `Activation::clamped_swiglu`, as gate and up + 1.
Tensors clamped_halves(const Tensor& x) {
  const Tensors parts = as_float32(x).unflatten(-1, {x.size(-1) / 2, 2}).unbind(-1);
  return {parts[0].clamp_max(swiglu_limit), parts[1].clamp(-swiglu_limit, swiglu_limit).add(1)};
}

Tensors halves_for(const Tensor& x, Activation activation, bool gated) {
  return activation == Activation::clamped_swiglu ? clamped_halves(x)
                                                  : as_float32(x).chunk(gated ? 2 : 1, -1);
}

}  // namespace

Tensor ReferenceKernels::linear(const Tensor& x, const Tensor& weight, const Tensor& bias) const {
  const c10::NoGradGuard no_grad;
  const Tensor matmul = as_float32(x).matmul(as_float32(weight).t());
  return (bias.defined() ? matmul.add(bias) : matmul).to(x.scalar_type());
}

Tensor ReferenceKernels::token_logits(const Tensor& x, const Tensor& weight) const {
  return ReferenceKernels::linear(as_float32(x), weight, {});
}

Tensor ReferenceKernels::linear_backward_input(const Tensor& gradient, const Tensor& weight) const {
  const c10::NoGradGuard no_grad;
  return as_float32(gradient).matmul(as_float32(weight)).to(gradient.scalar_type());
}

void ReferenceKernels::linear_backward_weight(const Tensor& gradient, const Tensor& x,
                                              const Tensor& weight_gradient,
                                              const Tensor& bias_gradient) const {
  const c10::NoGradGuard no_grad;
  const Tensor upstream = as_float32(as_matrix(gradient));
  if (weight_gradient.defined()) weight_gradient.add_(upstream.t().mm(as_float32(as_matrix(x))));
  if (bias_gradient.defined()) bias_gradient.add_(upstream.sum(0));
}

NormOutput ReferenceKernels::add_norm(const Tensor& residual, const Tensor& branch,
                                      const Norm& norm, DType compute) const {
  const c10::NoGradGuard no_grad;
  const Tensor sum = branch.defined() ? residual.add(branch) : residual;
  const Tensor scaled = standardize(sum, norm).values.mul(norm.weight);
  return {sum, (norm.bias.defined() ? scaled.add(norm.bias) : scaled).to(compute)};
}

Residual ReferenceKernels::add_norm_backward(const NormOutput& gradient, const Tensor& sum,
                                             const Norm& norm, const Tensor& weight_gradient,
                                             const Tensor& bias_gradient, bool has_branch) const {
  const c10::NoGradGuard no_grad;
  const auto [values, inverse_deviation] = standardize(sum, norm);
  const Tensor upstream = as_float32(gradient.output);
  if (weight_gradient.defined()) weight_gradient.add_(as_matrix(upstream.mul(values)).sum(0));
  if (bias_gradient.defined()) bias_gradient.add_(as_matrix(upstream).sum(0));

  const Tensor scaled = upstream.mul(norm.weight);
  Tensor result = scaled.sub(values.mul(last_mean(scaled.mul(values))));
  if (norm.kind == NormKind::layer) result = result.sub(last_mean(scaled));
  result = result.mul(inverse_deviation);
  if (gradient.sum.defined()) result = result.add(gradient.sum);
  return {result, has_branch ? result.to(gradient.output.scalar_type()) : Tensor()};
}

void ReferenceKernels::rotate(const Tensor& x, const Tensor& cos, const Tensor& sin,
                              bool inverse) const {
  const c10::NoGradGuard no_grad;
  const Tensors halves = as_float32(x).chunk(2, -1);
  const Tensor c = cos.unsqueeze(2);
  const Tensor s = (inverse ? sin.neg() : sin).unsqueeze(2);
  x.copy_(at::cat({halves[0].mul(c).sub(halves[1].mul(s)), halves[1].mul(c).add(halves[0].mul(s))},
                  -1));
}

Tensor ReferenceKernels::activate(const Tensor& x, Activation activation, bool gated) const {
  const c10::NoGradGuard no_grad;
  const Tensors parts = halves_for(x, activation, gated);
  const Tensor value = parts[0].mul(gate_of(parts[0], activation).value);
  return (gated ? value.mul(parts[1]) : value).to(x.scalar_type());
}

Tensor ReferenceKernels::activate_backward(const Tensor& gradient, const Tensor& x,
                                           Activation activation, bool gated) const {
  const c10::NoGradGuard no_grad;
  const Tensors parts = halves_for(x, activation, gated);
  const Gate gate = gate_of(parts[0], activation);
  const Tensor through = gate.value.add(parts[0].mul(gate.slope)).mul(gradient);
  if (!gated) return through.to(x.scalar_type());
  const Tensor up_gradient = parts[0].mul(gate.value).mul(gradient);
  if (activation == Activation::clamped_swiglu) {
    const Tensors given = x.unflatten(-1, {x.size(-1) / 2, 2}).unbind(-1);
    return at::stack({through.mul(parts[1]).masked_fill(given[0].gt(swiglu_limit), 0),
                      up_gradient.masked_fill(given[1].abs().gt(swiglu_limit), 0)},
                     -1)
        .flatten(-2)
        .to(x.scalar_type());
  }
  return at::cat({through.mul(parts[1]), up_gradient}, -1).to(x.scalar_type());
}

Tensors ReferenceKernels::tokens_of_experts(const Tensor& chosen) const {
  return Tensors(chosen.size(1), at::arange(chosen.size(0), chosen.options().dtype(at::kLong)));
}

Tensor ReferenceKernels::grouped_linear(const Tensor& x, const Tensor& weights,
                                        const RowGroups& groups) const {
  Tensor result = x.new_empty({x.size(0), weights.size(1)});
  int64_t group = 0;
  for (const Range rows : groups.ranges()) {
    if (!rows.empty()) rows_of(result, rows).copy_(linear(rows_of(x, rows), weights[group], {}));
    ++group;
  }
  return result;
}

void ReferenceKernels::grouped_linear_backward_weight(const Tensor& gradient, const Tensor& x,
                                                      const RowGroups& groups,
                                                      const Tensor& weights_gradient) const {
  int64_t group = 0;
  for (const Range rows : groups.ranges()) {
    if (!rows.empty())
      linear_backward_weight(rows_of(gradient, rows), rows_of(x, rows), weights_gradient[group],
                             {});
    ++group;
  }
}

Tensor ReferenceKernels::sum_rows(const Tensor& x, const Tensor& indices) const {
  return x.index_select(0, indices.flatten())
      .unflatten(0, indices.sizes())
      .sum(1, /*keepdim=*/false, at::kFloat)
      .to(x.scalar_type());
}

const Kernels& reference_kernels() {
  static const ReferenceKernels kernels;
  return kernels;
}

}  // namespace weft
