#define HWY_TARGET_INCLUDE "weft/kernels/cpu/activation.cpp"

#include <numbers>

#include "weft/base/error.h"
#include "weft/base/profile.h"
#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/simd.h"
#include "weft/kernels/cpu/threads.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {
namespace {

using std::numbers::inv_sqrtpi, std::numbers::sqrt2;

/// Every activation is x times a gate between 0 and 1.
struct Gate {
  Vector value;
  Vector slope;
};

HWY_INLINE Gate sigmoid(Vector x) {
  const Vector decay = exponential(hn::Neg(hn::Abs(x)));
  const Vector upper = splat(1) / (splat(1) + decay);
  const Vector lower = decay * upper;
  return {hn::IfThenElse(x < splat(0), lower, upper), lower * upper};
}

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

HWY_INLINE Gate gate_of(Vector x, Activation activation) {
  switch (activation) {
    case Activation::silu: return sigmoid(x);
    case Activation::gelu: return normal_distribution(x);
    case Activation::gelu_tanh: return normal_distribution_by_tanh(x);
    case Activation::relu: break;
  }
  return {hn::IfThenElseZero(x > splat(0), splat(1)), splat(0)};
}

void apply(Range tokens, const Tensor& x, Activation activation, bool gated, const Tensor& result) {
  const int64_t width = result.size(-1);
  for (int64_t token = tokens.begin; token < tokens.end; ++token) {
    const Row input = Row(x).part(token * x.size(-1), width);
    const Row up = input.part(width, width);
    const Row output = Row(result).part(token * width, width);
    for (int64_t i = 0; i < width; i += lanes) {
      const Vector value = input.load(i);
      const Vector activated = value * gate_of(value, activation).value;
      output.store(i, gated ? activated * up.load(i) : activated);
    }
  }
}

void apply_backward(Range tokens, const Tensor& gradient, const Tensor& x, Activation activation,
                    bool gated, const Tensor& result) {
  const int64_t width = gradient.size(-1);
  for (int64_t token = tokens.begin; token < tokens.end; ++token) {
    const Row upstream = Row(gradient).part(token * width, width);
    const Row input = Row(x).part(token * x.size(-1), width);
    const Row up = input.part(width, width);
    const Row input_gradient = Row(result).part(token * x.size(-1), width);
    const Row up_gradient = input_gradient.part(width, width);
    for (int64_t i = 0; i < width; i += lanes) {
      const Vector value = input.load(i);
      const Vector incoming = upstream.load(i);
      const Gate gate = gate_of(value, activation);
      const Vector through = incoming * hn::MulAdd(value, gate.slope, gate.value);
      input_gradient.store(i, gated ? through * up.load(i) : through);
      if (gated) up_gradient.store(i, incoming * value * gate.value);
    }
  }
}

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {
namespace {

HWY_EXPORT(apply);
HWY_EXPORT(apply_backward);

Shape activated_shape(const Tensor& x, bool gated) {
  const DType compute = expect_compute_type("the activation's input", x.scalar_type());
  expect_tensor("the activation's input", x, x.sizes(), compute);
  if (gated && x.size(-1) % 2 != 0) {
    fail("the activation's input is {} wide; a gate needs an even width", x.size(-1));
  }
  return with_width(x, x.size(-1) / (gated ? 2 : 1));
}

}  // namespace

Tensor CpuKernels::activate(const Tensor& x, Activation activation, bool gated) const {
  const Profile::Section section("activation");
  Tensor result = uninitialized(activated_shape(x, gated), x.scalar_type());
  for_each_range(count_tokens(x), x.size(-1), [&](Range tokens) {
    HWY_DYNAMIC_DISPATCH(apply)(tokens, x, activation, gated, result);
  });
  return result;
}

Tensor CpuKernels::activate_backward(const Tensor& gradient, const Tensor& x, Activation activation,
                                     bool gated) const {
  const Profile::Section section("activation, backward");
  expect_tensor("the activation's gradient", gradient, activated_shape(x, gated), x.scalar_type());
  Tensor result = uninitialized(x.sizes(), x.scalar_type());
  for_each_range(count_tokens(x), x.size(-1), [&](Range tokens) {
    HWY_DYNAMIC_DISPATCH(apply_backward)(tokens, gradient, x, activation, gated, result);
  });
  return result;
}

}  // namespace weft
#endif
