#define HWY_TARGET_INCLUDE "weft/kernels/cpu/activation.cpp"

#include <numbers>

#include "weft/base/error.h"
#include "weft/base/profile.h"
#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/simd.h"
#include "weft/kernels/cpu/threads.h"

#ifndef WEFT_ACTIVATION_WORK  // This file is compiled once per instruction set.
#define WEFT_ACTIVATION_WORK
namespace weft {
namespace {

struct ActivationWork {
  Tensor x;
  Activation activation;
  bool gated;
  int64_t width;        ///< of the activation's output
  const float* scales;  ///< null for none
  Tensor gradient;      ///< undefined in the forward pass
  Tensor result;
  float* scales_gradient = nullptr;
};

}  // namespace
}  // namespace weft
#endif

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {
namespace {

using std::numbers::inv_sqrtpi, std::numbers::sqrt2;

/// The normal CDF, by formula 7.1.26 of Abramowitz and Stegun; its error is under 1e-7.
HWY_INLINE Gate normal_distribution(Vector x) {
  const Vector bell = exponential(x * x * splat(-0.5));
  const Vector t = splat(1) / hn::MulAdd(hn::Abs(x), splat(0.3275911 / sqrt2), splat(1));
  Vector series = hn::MulAdd(t, splat(1.061405429), splat(-1.453152027));
  series = hn::MulAdd(series, t, splat(1.421413741));
  series = hn::MulAdd(series, t, splat(-0.284496736));
  series = hn::MulAdd(series, t, splat(0.254829592));
  const Vector tail = series * t * bell * splat(0.5);
  return {hn::IfThenElse(x < splat(0), tail, splat(1) - tail), bell * splat(inv_sqrtpi / sqrt2)};
}

/// (1 + tanh y) / 2 is the sigmoid of 2y.
HWY_INLINE Gate normal_distribution_by_tanh(Vector x) {
  constexpr double linear = 2 * sqrt2 * inv_sqrtpi;
  constexpr double cubic = 0.044715 * linear;
  const Gate outer = sigmoid(x * hn::MulAdd(x * x, splat(cubic), splat(linear)));
  return {outer.value, outer.slope * hn::MulAdd(x * x, splat(3 * cubic), splat(linear))};
}

template <Activation activation>
HWY_INLINE Gate gate_of(Vector x) {
  if constexpr (activation == Activation::silu) return sigmoid(x);
  if constexpr (activation == Activation::gelu) return normal_distribution(x);
  if constexpr (activation == Activation::gelu_tanh) return normal_distribution_by_tanh(x);
  const Vector step = hn::IfThenElseZero(x > splat(0), splat(1));
  if constexpr (activation == Activation::relu2) return {x * step, step};
  return {step, splat(0)};
}

template <Activation activation>
void forward(Range tokens, const ActivationWork& work) {
  const int64_t width = work.width;
  const bool gated = work.gated;
  const int64_t stride = gated ? 2 * width : width;
  const Row inputs(work.x);
  const Row outputs(work.result);
  for (int64_t token = tokens.begin; token < tokens.end; ++token) {
    const Row input = inputs.part(token * stride, width);
    const Row up = input.part(width, width);
    const Row output = outputs.part(token * width, width);
    const Vector scale = splat(work.scales != nullptr ? work.scales[token] : 1);
    for (int64_t i = 0; i < width; i += lanes) {
      const Vector value = input.load(i);
      const Vector activated = value * gate_of<activation>(value).value * scale;
      output.store(i, gated ? activated * up.load(i) : activated);
    }
  }
}

template <Activation activation>
void backward(Range tokens, const ActivationWork& work) {
  const int64_t width = work.width;
  const bool gated = work.gated;
  const int64_t stride = gated ? 2 * width : width;
  const Row upstreams(work.gradient);
  const Row inputs(work.x);
  const Row results(work.result);
  for (int64_t token = tokens.begin; token < tokens.end; ++token) {
    const Row upstream = upstreams.part(token * width, width);
    const Row input = inputs.part(token * stride, width);
    const Row up = input.part(width, width);
    const Row input_gradient = results.part(token * stride, width);
    const Row up_gradient = input_gradient.part(width, width);
    const Vector scale = splat(work.scales != nullptr ? work.scales[token] : 1);
    Vector of_scale = splat(0);
    for (int64_t i = 0; i < width; i += lanes) {
      const Vector value = input.load(i);
      const Vector incoming = upstream.load(i);
      const Vector of_activated = gated ? incoming * up.load(i) : incoming;
      const Gate gate = gate_of<activation>(value);
      const Vector activated = value * gate.value;
      input_gradient.store(i, of_activated * scale * hn::MulAdd(value, gate.slope, gate.value));
      if (gated) up_gradient.store(i, incoming * scale * activated);
      of_scale = hn::MulAdd(of_activated, activated, of_scale);
    }
    if (work.scales != nullptr) work.scales_gradient[token] = sum_lanes(of_scale);
  }
}

/// Both passes of `Activation::clamped_swiglu`.
void run_clamped_swiglu(Range tokens, const ActivationWork& work) {
  const int64_t width = work.width;
  const Vector limit = splat(swiglu_limit);
  for (int64_t token = tokens.begin; token < tokens.end; ++token) {
    const Row input = Row(work.x).part(2 * token * width, 2 * width);
    const Row upstream = Row(work.gradient).part(token * width, width);
    const int64_t result_width = upstream.present() ? 2 * width : width;
    const Row result = Row(work.result).part(token * result_width, result_width);
    const Vector scale = splat(work.scales != nullptr ? work.scales[token] : 1);
    Vector of_scale = splat(0);
    for (int64_t i = 0; i < width; i += lanes) {
      const bool has_second = 2 * i + lanes < 2 * width;
      const Vector first = input.load(2 * i);
      const Vector second = has_second ? input.load(2 * i + lanes) : splat(0);
      const Vector even = hn::ConcatEven(floats, second, first);
      const Vector odd = hn::ConcatOdd(floats, second, first);
      const auto cuts_gate = even > limit;
      const auto cuts_up = hn::Abs(odd) > limit;
      const Vector value = hn::IfThenElse(cuts_gate, limit, even);
      const Vector up = hn::IfThenElse(cuts_up, hn::CopySign(limit, odd), odd) + splat(1);
      const Gate gate = sigmoid(value * splat(swiglu_alpha));
      const Vector activated = value * gate.value;
      if (!upstream.present()) {
        result.store(i, activated * up * scale);
        continue;
      }
      const Vector incoming = upstream.load(i);
      const Vector slope = hn::MulAdd(value * splat(swiglu_alpha), gate.slope, gate.value);
      const Vector of_gate = hn::IfThenZeroElse(cuts_gate, incoming * scale * up * slope);
      const Vector of_up = hn::IfThenZeroElse(cuts_up, incoming * scale * activated);
      result.store(2 * i, hn::InterleaveWholeLower(floats, of_gate, of_up));
      if (has_second) result.store(2 * i + lanes, hn::InterleaveWholeUpper(floats, of_gate, of_up));
      of_scale = hn::MulAdd(incoming * up, activated, of_scale);
    }
    if (upstream.present() && work.scales != nullptr)
      work.scales_gradient[token] = sum_lanes(of_scale);
  }
}

template <Activation activation>
void run_as(Range tokens, const ActivationWork& work) {
  work.gradient.defined() ? backward<activation>(tokens, work) : forward<activation>(tokens, work);
}

void run_activation(Range tokens, const ActivationWork& work) {
  switch (work.activation) {
    case Activation::silu: run_as<Activation::silu>(tokens, work); break;
    case Activation::gelu: run_as<Activation::gelu>(tokens, work); break;
    case Activation::gelu_tanh: run_as<Activation::gelu_tanh>(tokens, work); break;
    case Activation::relu: run_as<Activation::relu>(tokens, work); break;
    case Activation::relu2: run_as<Activation::relu2>(tokens, work); break;
    case Activation::clamped_swiglu: run_clamped_swiglu(tokens, work); break;
  }
}

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {
namespace {

HWY_EXPORT(run_activation);

Shape activated_shape(const Tensor& x, bool gated) {
  const DType compute = expect_compute_type("the activation's input", x.scalar_type());
  expect_tensor("the activation's input", x, x.sizes(), compute);
  if (gated && x.size(-1) % 2 != 0) {
    fail("the activation's input is {} wide; a gate needs an even width", x.size(-1));
  }
  return with_width(x, x.size(-1) / (gated ? 2 : 1));
}

const float* scales_of(const Tensor& scales, const Tensor& x) {
  expect_optional("the activation's scales", scales, {count_tokens(x)}, at::kFloat);
  return scales.defined() ? scales.const_data_ptr<float>() : nullptr;
}

Tensor run_in_parallel(const ActivationWork& work) {
  for_each_range(count_tokens(work.x), work.x.size(-1),
                 [&](Range tokens) { HWY_DYNAMIC_DISPATCH(run_activation)(tokens, work); });
  return work.result;
}

}  // namespace

Tensor CpuKernels::activate(const Tensor& x, Activation activation, bool gated) const {
  return scaled_activate(x, {}, activation, gated);
}

Tensor CpuKernels::activate_backward(const Tensor& gradient, const Tensor& x, Activation activation,
                                     bool gated) const {
  return scaled_activate_backward(gradient, x, {}, activation, gated).first;
}

Tensor CpuKernels::scaled_activate(const Tensor& x, const Tensor& scales, Activation activation,
                                   bool gated) const {
  const Profile::Section section("activation");
  if (activation == Activation::clamped_swiglu && !gated) fail("a clamped SwiGLU needs a gate");
  const Shape shape = activated_shape(x, gated);
  return run_in_parallel({x,
                          activation,
                          gated,
                          shape.back(),
                          scales_of(scales, x),
                          {},
                          uninitialized(shape, x.scalar_type())});
}

std::pair<Tensor, Tensor> CpuKernels::scaled_activate_backward(const Tensor& gradient,
                                                               const Tensor& x,
                                                               const Tensor& scales,
                                                               Activation activation,
                                                               bool gated) const {
  const Profile::Section section("activation, backward");
  expect_tensor("the activation's gradient", gradient, activated_shape(x, gated), x.scalar_type());
  const Tensor of_scales = uninitialized({scales.defined() ? count_tokens(x) : 0});
  return {run_in_parallel({x, activation, gated, gradient.size(-1), scales_of(scales, x), gradient,
                           uninitialized(x.sizes(), x.scalar_type()), of_scales.data_ptr<float>()}),
          of_scales};
}

}  // namespace weft
#endif
