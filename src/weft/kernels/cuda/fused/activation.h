#pragma once

#include "weft/kernels/constants.h"
#include "weft/kernels/cuda/fused/lanes.h"

namespace weft::fused {

/// Every activation is x times a gate.
struct Gate {
  float value;
  float slope;
};

WEFT_DEVICE Gate logistic_gate(float inner, float inner_slope) {
  const float value = 1 / (1 + expf(-inner));
  return {value, value * (1 - value) * inner_slope};
}

WEFT_DEVICE Gate gate_of(float x, Activation activation) {
  constexpr float root_of_half = 0.70710678F;
  constexpr float normal_peak = 0.39894228F;
  constexpr float cubic = 0.044715F;
  switch (activation) {
    case Activation::silu: return logistic_gate(x, 1);
    case Activation::gelu: return {erfcf(-x * root_of_half) / 2, normal_peak * expf(-x * x / 2)};
    case Activation::gelu_tanh:
      return logistic_gate(4 * normal_peak * x * (1 + cubic * x * x),
                           4 * normal_peak * (1 + 3 * cubic * x * x));
    case Activation::relu2: return {x > 0 ? x : 0.F, x > 0 ? 1.F : 0.F};
    case Activation::clamped_swiglu:  // runs the reference kernel
    case Activation::relu: break;
  }
  return {x > 0 ? 1.F : 0.F, 0};
}

/// The input of both kernels, which run over [tokens, width].
struct ActivationInput {
  /// The index of the activation's input. If gated, the `up` value is `width` further on.
  WEFT_DEVICE int64_t place_of(int64_t first) const {
    return gated ? first + first / width * width : first;
  }

  Activation activation;
  bool gated;
  int64_t width;
  const void* values;
};

struct Activate {
  template <typename T, int n>
  WEFT_DEVICE void at(int64_t first) const {
    const int64_t place = input.place_of(first);
    const Lanes<n> x = load<T, n>(input.values, place);
    const Lanes<n> up = load<T, n>(input.values, input.gated ? place + input.width : place);
    store<T, n>(output, first, [&](int lane) {
      return x[lane] * gate_of(x[lane], input.activation).value * (input.gated ? up[lane] : 1);
    });
  }

  ActivationInput input;
  void* output;
};

struct ActivateBackward {
  template <typename T, int n>
  WEFT_DEVICE void at(int64_t first) const {
    const int64_t place = input.place_of(first);
    const Lanes<n> x = load<T, n>(input.values, place);
    const Lanes<n> up = load<T, n>(input.values, input.gated ? place + input.width : place);
    const Lanes<n> upstream = load<T, n>(gradient, first);
    Lanes<n> for_up;
    store<T, n>(result, place, [&](int lane) {
      const Gate gate = gate_of(x[lane], input.activation);
      for_up[lane] = x[lane] * gate.value * upstream[lane];
      return (gate.value + x[lane] * gate.slope) * upstream[lane] * (input.gated ? up[lane] : 1);
    });
    if (!input.gated) return;
    store<T, n>(result, place + input.width, [&](int lane) { return for_up[lane]; });
  }

  ActivationInput input;
  const void* gradient;
  void* result;
};

}  // namespace weft::fused
