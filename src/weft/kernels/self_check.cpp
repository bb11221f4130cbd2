#include "weft/kernels/self_check.h"

#include <cmath>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>

namespace weft {
namespace {

constexpr int64_t tokens = 83;
constexpr int64_t width = 70;
constexpr int64_t outputs = 1003;

/// Two of these give the same inputs, so kernels that write in place disturb nothing.
class Trial {
 public:
  Trial(const Kernels& kernels, DType compute) : kernels_(kernels), compute_(compute) {}

  Tensors linear() {
    const Tensor x = narrow({1, tokens, width});
    const Tensor weight = narrow({outputs, width});
    const Tensor bias = wide({outputs});
    return {kernels_.linear(x, weight, bias), kernels_.linear(x.narrow(1, 0, 1), weight, bias)};
  }

  Tensors linear_backward() {
    const Tensor gradient = narrow({1, tokens, outputs});
    const Tensors sums{wide({outputs, width}), wide({outputs})};
    kernels_.linear_backward_weight(gradient, narrow({1, tokens, width}), sums[0], sums[1]);
    kernels_.linear_backward_weight(gradient, narrow({1, tokens, width}), {}, sums[1]);
    return {sums[0], sums[1], kernels_.linear_backward_input(gradient, narrow({outputs, width}))};
  }

  Tensors norm() {
    Tensors results;
    for (const NormKind kind : {NormKind::rms, NormKind::layer}) {
      const Norm norm{kind, 1e-5, wide({width}), wide({width})};
      const Tensor stream = wide({tokens, width});
      const Normed normed = kernels_.add_norm(stream, narrow({tokens, width}), norm, compute_);
      const Normed gradient{wide({tokens, width}), narrow({tokens, width})};
      const Tensors sums{wide({width}), wide({width})};
      const Tensor back = kernels_.add_norm_backward(gradient, stream, norm, sums[0], sums[1]);
      const Tensor frozen = kernels_.add_norm_backward(gradient, stream, norm, {}, {});
      results.insert(results.end(), {normed.sum, normed.output, back, frozen, sums[0], sums[1]});
    }
    return results;
  }

  Tensors rotary() {
    const Tensor x = narrow({1, tokens, 3, width});
    const Tensor angles = wide({1, tokens, width / 2});
    const Tensor back = x.clone();
    kernels_.rotate(x, angles.cos(), angles.sin(), false);
    const Tensor some = wide({1, tokens, 9});
    kernels_.rotate(back.narrow(3, 0, 18), some.cos().mul(1.2), some.sin().mul(1.2), true);
    return {x, back};
  }

  Tensors activation() {
    using enum Activation;
    Tensors results;
    for (const Activation kind : {silu, gelu, gelu_tanh, relu}) {
      for (const bool gated : {false, true}) {
        const Tensor x = narrow({tokens, gated ? 2 * width : width});
        results.push_back(kernels_.activate(x, kind, gated));
        results.push_back(kernels_.activate_backward(narrow({tokens, width}), x, kind, gated));
      }
    }
    return results;
  }

  Tensors attention() {
    const Tensor index = at::arange(tokens, at::kLong).unsqueeze(0);
    const TokenPlaces places{index.div(60, "floor"), index.remainder(60)};
    const auto draw_heads = [&] {
      return Heads{narrow({1, tokens, 6, 24}), narrow({1, tokens, 2, 24}),
                   narrow({1, tokens, 2, 24})};
    };
    Tensors results;
    for (const AttentionMask& mask :
         {AttentionMask{places, places, 0.2}, AttentionMask{places, places, 0.2, 17},
          AttentionMask{places, places, 0.2, {}, 1.5, wide({1, 6, tokens})}}) {
      const Heads heads = draw_heads();
      const Heads back = draw_heads();
      const Attended attended = kernels_.attention(heads, mask);
      kernels_.attention_backward(narrow(heads.q.sizes()), heads, mask,
                                  reference_kernels().attention(heads, mask), back);
      results.insert(results.end(),
                     {attended.output, attended.log_sum_exp, back.q, back.k, back.v});
    }
    return results;
  }

  Tensors head() {
    const Tensor targets = at::arange(tokens, at::kLong).mul(37).remainder(outputs);
    const HeadInput plain{narrow({tokens, width}), narrow({outputs, width}).div(8), targets, 50};
    HeadInput full = plain;
    full.soft_cap = 2;
    full.terms = {.label_smoothing = 0.1, .z_loss = 0.01};
    Tensors results;
    for (const HeadInput& input : {plain, full}) {
      const Tensor sum = wide({outputs, width});
      const HeadGradient gradient = kernels_.cross_entropy(input, wide({tokens}), sum);
      const Tensor frozen = kernels_.cross_entropy(input, wide({tokens}), {}).hidden;
      results.insert(results.end(),
                     {kernels_.score_targets(input).losses, gradient.scores.log_probs,
                      gradient.scores.losses, gradient.hidden, frozen, sum});
    }
    return results;
  }

  /// The lists may hold tokens that did not choose their expert; those are left out.
  Tensors experts() {
    const Tensor chosen = wide({tokens, 5}).gt(0.5);
    Tensors results;
    for (const Tensor& list : kernels_.tokens_of_experts(chosen, compute_)) {
      results.push_back(
          list.masked_select(chosen.select(1, std::ssize(results)).index_select(0, list)));
    }
    return results;
  }

  Tensors low_rank() {
    Tensors results;
    for (const double rate : {0.0, 0.25}) {
      const Dropout dropout{rate, wide({tokens}).abs().mul(1e8).to(at::kLong), 7, 3};
      const LowRank term{wide({5, width}), wide({outputs, 5}), 0.3, dropout};
      const Tensor x = narrow({tokens, width});
      const Tensor output = narrow({tokens, outputs + 9});
      const Tensor narrowed = kernels_.add_low_rank(x, term, output.narrow(1, 4, outputs));
      const LowRankGradients sums{narrow({tokens, width}), wide({5, width}), wide({outputs, 5})};
      kernels_.low_rank_backward(narrow({tokens, outputs + 9}).narrow(1, 4, outputs), x, narrowed,
                                 term, sums);
      results.insert(results.end(), {output, narrowed, sums.x, sums.down, sums.up});
    }
    return results;
  }

  Tensors quantize() {
    const Tensor blocks = kernels_.pack_nf4(wide({outputs, nf4::block_values}));
    const Tensor values = narrow({60, outputs - 7});
    kernels_.unpack_nf4({blocks, outputs, {3, 63}, {5, outputs - 2}}, values);
    return {blocks, values};
  }

  Tensors optimizer() {
    const AdamState state{wide({outputs}), wide({outputs}), wide({outputs}), wide({outputs}).abs()};
    const Tensor squares = kernels_.sum_of_squares(state.gradient);
    kernels_.adamw(state, {number(3), number(0.1), number(0.5), 0.9, 0.99, 1e-8, 0.1});
    return {squares, state.weight, state.gradient, state.mean, state.variance};
  }

  Tensors lion() {
    const LionState state{narrow({tokens, width}), wide({tokens, width}), narrow({tokens, width})};
    kernels_.lion(state, {number(0.1), number(0.5), 0.9, 0.99, 0.1, {at::full({}, 3, at::kLong)}});
    return {state.weight, state.gradient, state.mean};
  }

  Tensors adafactor() {
    const Tensor weight = narrow({tokens, width});
    const Tensor gradient = wide({tokens, width});
    const Margins factors{wide({tokens}), wide({width})};
    const Margins sums = kernels_.squares_by_margin(gradient, number(0.5));
    const Tensor squares = kernels_.squares_of_direction(gradient, factors);
    kernels_.descend(weight, gradient, factors,
                     {number(0.1), number(0.5), 0.1, {at::full({}, 3, at::kLong)}});
    return {sums.rows, sums.columns, squares, weight, gradient};
  }

 private:
  static Tensor number(double value) { return at::full({}, value, at::kFloat); }
  Tensor wide(at::IntArrayRef shape) { return at::empty(shape, at::kFloat).normal_(0, 1, random_); }
  Tensor narrow(at::IntArrayRef shape) { return wide(shape).to(compute_); }

  const Kernels& kernels_;
  DType compute_;
  at::Generator random_ = at::detail::createCPUGenerator(0);
};

double relative_error(const Tensor& actual, const Tensor& expected) {
  if (actual.sizes() != expected.sizes()) return INFINITY;
  const auto largest = [](const Tensor& x) { return x.abs().max().item<double>(); };
  const double gap = largest(actual.to(at::kDouble).sub(expected));
  if (gap == 0) return 0;
  return std::isnan(gap) ? INFINITY : gap / largest(expected);
}

}  // namespace

std::vector<KernelCheck> check_against_reference(const Kernels& kernels, DType compute) {
  constexpr std::array operations{std::pair{"product", &Trial::linear},
                                  std::pair{"product, backward", &Trial::linear_backward},
                                  std::pair{"norm", &Trial::norm},
                                  std::pair{"rotary", &Trial::rotary},
                                  std::pair{"activation", &Trial::activation},
                                  std::pair{"attention", &Trial::attention},
                                  std::pair{"experts' tokens", &Trial::experts},
                                  std::pair{"cross-entropy", &Trial::head},
                                  std::pair{"LoRA", &Trial::low_rank},
                                  std::pair{"NF4", &Trial::quantize},
                                  std::pair{"AdamW", &Trial::optimizer},
                                  std::pair{"Lion", &Trial::lion},
                                  std::pair{"Adafactor", &Trial::adafactor}};
  // One step of bfloat16's 8 bits, or float32 sums taken in another order.
  const double tolerance = compute == at::kBFloat16 ? 0x1p-7 : 2e-5;
  std::vector<KernelCheck> checks;
  for (const auto& [name, operation] : operations) {
    const Tensors actual = std::invoke(operation, Trial(kernels, compute));
    const Tensors expected = std::invoke(operation, Trial(reference_kernels(), compute));
    double error = actual.size() == expected.size() ? 0 : INFINITY;
    for (size_t index = 0; index < std::min(actual.size(), expected.size()); ++index) {
      error = std::max(error, relative_error(actual[index], expected[index]));
    }
    checks.push_back({name, error, tolerance});
  }
  return checks;
}

}  // namespace weft
