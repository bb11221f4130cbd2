// The reference kernels against ATen's own operations and their automatic gradients.

#include <ATen/ops/cat.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/polar.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/view_as_complex.h>
#include <ATen/ops/view_as_real.h>

#include "kernels/tensors.h"

namespace weft {
namespace {

Tensor leaf(const Tensor& x) { return x.requires_grad_(); }
Tensor zeros_like(const Tensor& x) { return x.new_zeros(x.sizes()); }

TEST(ReferenceKernels, LinearMatchesAutogradAndAddsToTheGradients) {
  Draw draw(1);
  const Tensor x = leaf(draw.normal({2, 5, 7}));
  const Tensor weight = leaf(draw.normal({3, 7}));
  const Tensor bias = leaf(draw.normal({3}));
  const Tensor upstream = draw.normal({2, 5, 3});
  const Tensor expected = at::linear(x, weight, bias);
  expected.backward(upstream);

  EXPECT_TRUE(agrees(reference.linear(x, weight, bias), expected));
  EXPECT_FALSE(reference.linear(x, weight, bias).requires_grad());
  EXPECT_TRUE(agrees(reference.linear_backward_input(upstream, weight), x.grad()));
  const Tensor weight_gradient = zeros_like(weight).add(1);
  const Tensor bias_gradient = zeros_like(bias).add(1);
  reference.linear_backward_weight(upstream, x, weight_gradient, bias_gradient);
  EXPECT_TRUE(agrees(weight_gradient, weight.grad().add(1)));
  EXPECT_TRUE(agrees(bias_gradient, bias.grad().add(1)));

  reference.linear_backward_weight(upstream, x, weight_gradient, {});
  reference.linear_backward_weight(upstream, x, {}, bias_gradient);
  EXPECT_TRUE(agrees(weight_gradient, weight.grad().mul(2).add(1)));
  EXPECT_TRUE(agrees(bias_gradient, bias.grad().mul(2).add(1)));
}

TEST(ReferenceKernels, NormsMatchAutograd) {
  for (const NormKind kind : {NormKind::rms, NormKind::layer}) {
    Draw draw(2);
    const Tensor residual = leaf(draw.normal({2, 3, 11}).add(1));
    const Tensor branch = draw.normal({2, 3, 11});
    const Norm norm{kind, 0.01, leaf(draw.normal({11})), leaf(draw.normal({11}))};
    const NormOutput upstream{draw.normal({2, 3, 11}), draw.normal({2, 3, 11})};
    const Tensor sum = residual.add(branch);
    const Tensor expected = kind == NormKind::rms
                                ? at::rms_norm(sum, {11}, norm.weight, 0.01).add(norm.bias)
                                : at::layer_norm(sum, {11}, norm.weight, norm.bias, 0.01);
    expected.mul(upstream.output).add(sum.mul(upstream.sum)).sum().backward();

    const NormOutput normed = reference.add_norm(residual, branch, norm, at::kFloat);
    EXPECT_TRUE(agrees(normed.sum, sum));
    EXPECT_TRUE(agrees(normed.output, expected));
    const Tensor weight_gradient = zeros_like(norm.weight).add(1);
    const Tensor bias_gradient = zeros_like(norm.bias).add(1);
    EXPECT_TRUE(agrees(
        reference
            .add_norm_backward(upstream, normed.sum, norm, weight_gradient, bias_gradient, false)
            .stream,
        residual.grad()));
    EXPECT_TRUE(agrees(weight_gradient, norm.weight.grad().add(1)));
    EXPECT_TRUE(agrees(bias_gradient, norm.bias.grad().add(1)));
    EXPECT_TRUE(agrees(reference.add_norm_backward(upstream, normed.sum, norm, {}, {}, true).branch,
                       residual.grad()));
  }
}

TEST(ReferenceKernels, RotationMultipliesByAUnitComplexNumber) {
  Draw draw(3);
  const Tensor x = draw.normal({2, 3, 4, 6});
  const Tensor angles = draw.normal({2, 3, 3});
  const Tensor pairs = at::view_as_complex(x.unflatten(3, {2, 3}).mT().contiguous());
  const Tensor turns = at::polar(angles.new_ones(angles.sizes()), angles).unsqueeze(2);

  const Tensor turned = x.clone();
  reference.rotate(turned, angles.cos(), angles.sin(), /*inverse=*/false);
  EXPECT_TRUE(agrees(turned, at::view_as_real(pairs.mul(turns)).mT().flatten(3)));
  reference.rotate(turned, angles.cos(), angles.sin(), /*inverse=*/true);
  EXPECT_TRUE(agrees(turned, x));
}

TEST(ReferenceKernels, AScaledRotationOfPartOfAHeadMatchesAutograd) {
  Draw draw(7);
  const Tensor x = leaf(draw.normal({2, 3, 4, 9}));
  const Tensor upstream = draw.normal(x.sizes());
  const Tensor angles = draw.normal({2, 3, 2});
  const Tensor pairs =
      at::view_as_complex(x.narrow(3, 0, 4).unflatten(3, {2, 2}).mT().contiguous());
  const Tensor turns = at::polar(angles.new_full(angles.sizes(), 1.3), angles).unsqueeze(2);
  const Tensor expected =
      at::cat({at::view_as_real(pairs.mul(turns)).mT().flatten(3), x.slice(3, 4)}, 3);
  expected.backward(upstream);

  const auto rotated = [&](const Tensor& source, bool inverse) {
    Tensor copy = source.detach().clone();
    reference.rotate(copy.narrow(3, 0, 4), angles.cos().mul(1.3), angles.sin().mul(1.3), inverse);
    return copy;
  };
  EXPECT_TRUE(agrees(rotated(x, false), expected));
  EXPECT_TRUE(agrees(rotated(upstream, true), x.grad()));
}

TEST(ReferenceKernels, ActivationsMatchAutograd) {
  const std::vector<std::pair<Activation, Tensor (*)(const Tensor&)>> oracles{
      {Activation::silu, [](const Tensor& x) { return at::silu(x); }},
      {Activation::gelu, [](const Tensor& x) { return at::gelu(x); }},
      {Activation::gelu_tanh, [](const Tensor& x) { return at::gelu(x, "tanh"); }},
      {Activation::relu, [](const Tensor& x) { return x.relu(); }}};
  for (const auto& [activation, oracle] : oracles) {
    for (const bool gated : {false, true}) {
      Draw draw(4);
      const Tensor x = leaf(draw.normal({9, 14}, at::kFloat, 3));
      const Tensor expected = gated ? oracle(x.narrow(1, 0, 7)).mul(x.narrow(1, 7, 7)) : oracle(x);
      const Tensor upstream = draw.normal(expected.sizes());
      expected.backward(upstream);
      EXPECT_TRUE(agrees(reference.activate(x, activation, gated), expected));
      EXPECT_TRUE(agrees(reference.activate_backward(upstream, x, activation, gated), x.grad()));
    }
  }
}

TEST(ReferenceKernels, AttentionMatchesAutogradOnEachExampleAlone) {
  Draw draw(5);
  const std::vector<int64_t> lengths{4, 1, 6};
  const Heads heads{leaf(draw.normal({1, 11, 6, 5})), leaf(draw.normal({1, 11, 2, 5})),
                    leaf(draw.normal({1, 11, 2, 5}))};
  const Tensor upstream = draw.normal({1, 11, 6, 5});
  const AttentionMask mask{places_of(lengths), places_of(lengths), 0.3};
  const AttentionResult attended = reference.attention(heads, mask);

  int64_t begin = 0;
  for (const int64_t length : lengths) {
    const auto example = [&](const Tensor& x) {
      return x.narrow(1, begin, length).transpose(1, 2);
    };
    const Tensor expected =
        at::scaled_dot_product_attention(example(heads.q), example(heads.k), example(heads.v), {},
                                         0, /*is_causal=*/true, 0.3, /*enable_gqa=*/true);
    expected.backward(example(upstream));
    EXPECT_TRUE(agrees(example(attended.output), expected));
    begin += length;
  }
  const Heads gradient{zeros_like(heads.q).add(1), zeros_like(heads.k).add(1),
                       zeros_like(heads.v).add(1)};
  reference.attention_backward(upstream, heads, mask, attended, gradient);
  EXPECT_TRUE(agrees(gradient.q, heads.q.grad()));
  EXPECT_TRUE(agrees(gradient.k, heads.k.grad()));
  EXPECT_TRUE(agrees(gradient.v, heads.v.grad()));
}

TEST(ReferenceKernels, AttentionWithACapABiasAndAWindowMatchesAutograd) {
  Draw draw(8);
  const Heads heads{leaf(draw.normal({1, 9, 4, 5})), leaf(draw.normal({1, 9, 2, 5})),
                    leaf(draw.normal({1, 9, 2, 5}))};
  const Tensor upstream = draw.normal({1, 9, 4, 5});
  const AttentionMask mask{places_of({9}), places_of({9}), 0.7, 4, 1.5, draw.normal({1, 4, 9})};
  const auto shared = [](const Tensor& x) { return x.repeat_interleave(2, 2).transpose(1, 2); };
  const Tensor matmuls = heads.q.transpose(1, 2).matmul(shared(heads.k).mT());
  const Tensor band = upstream.new_ones({9, 9}).tril().triu(-3).log();
  const Tensor scores =
      matmuls.mul(0.7 / 1.5).tanh().mul(1.5).add(mask.key_bias.unsqueeze(2)).add(band);
  const Tensor expected = scores.softmax(3).matmul(shared(heads.v)).transpose(1, 2);
  expected.backward(upstream);

  const AttentionResult attended = reference.attention(heads, mask);
  EXPECT_TRUE(agrees(attended.output, expected));
  EXPECT_TRUE(agrees(attended.log_sum_exp, scores.logsumexp(3)));
  const Heads gradient{zeros_like(heads.q), zeros_like(heads.k), zeros_like(heads.v)};
  reference.attention_backward(upstream, heads, mask, attended, gradient);
  EXPECT_TRUE(agrees(gradient.q, heads.q.grad()));
  EXPECT_TRUE(agrees(gradient.k, heads.k.grad()));
  EXPECT_TRUE(agrees(gradient.v, heads.v.grad()));
}

TEST(ReferenceKernels, CrossEntropyWithACapSmoothingAndZLossMatchesAutograd) {
  Draw draw(9);
  const HeadInput head{.hidden = leaf(draw.normal({23, 5})),
                       .weight = leaf(draw.normal({6, 5})),
                       .targets = draw.targets(23, 6),
                       .chunk = 7,
                       .soft_cap = 2,
                       .terms = {.label_smoothing = 0.2, .z_loss = 0.05}};
  const Tensor token_weights = draw.normal({23});
  const Tensor logits = at::linear(head.hidden, head.weight).div(2).tanh().mul(2);
  const auto cross_entropy = [&](double smoothing) {
    return at::cross_entropy_loss(logits, head.targets, {}, at::Reduction::None, no_target,
                                  smoothing);
  };
  const Tensor losses =
      cross_entropy(0.2).add(logits.logsumexp(1).square().mul(head.targets.ne(no_target)), 0.05);
  losses.backward(token_weights);

  const Tensor weight_gradient = zeros_like(head.weight);
  const HeadGradient result = reference.cross_entropy(head, token_weights, weight_gradient);
  for (const TokenScores& scores : {result.scores, reference.score_targets(head)}) {
    EXPECT_TRUE(agrees(scores.log_probs, cross_entropy(0).neg()));
    EXPECT_TRUE(agrees(scores.losses, losses));
  }
  EXPECT_TRUE(agrees(result.hidden, head.hidden.grad()));
  EXPECT_TRUE(agrees(weight_gradient, head.weight.grad()));
  EXPECT_TRUE(agrees(reference.cross_entropy(head, token_weights, {}).hidden, head.hidden.grad()));
}

TEST(ReferenceKernels, CrossEntropyMatchesAutogradForAnyChunk) {
  Draw draw(6);
  const Tensor hidden = leaf(draw.normal({23, 5}));
  const Tensor weight = leaf(draw.normal({4, 5}));
  const Tensor targets = draw.targets(23, 4);
  const Tensor token_weights = draw.normal({23});
  const Tensor logits = at::linear(hidden, weight);
  const Tensor losses = at::cross_entropy_loss(logits, targets, {}, at::Reduction::None);
  losses.backward(token_weights);

  for (const int64_t chunk : {1, 7, 100}) {
    const HeadInput head{hidden, weight, targets, chunk};
    const Tensor weight_gradient = zeros_like(weight).add(1);
    const HeadGradient result = reference.cross_entropy(head, token_weights, weight_gradient);
    for (const TokenScores& scores : {result.scores, reference.score_targets(head)}) {
      EXPECT_TRUE(agrees(scores.log_probs, losses.neg()));
      EXPECT_TRUE(scores.losses.equal(scores.log_probs.neg()));
      EXPECT_TRUE(agrees(scores.correct, logits.argmax(1).eq(targets).to(at::kFloat)));
    }
    EXPECT_TRUE(agrees(result.hidden, hidden.grad()));
    EXPECT_TRUE(agrees(weight_gradient, weight.grad().add(1)));
  }
}

TEST(ReferenceKernels, AdamWFollowsItsFormula) {
  const AdamState state{float_scalar(2), float_scalar(0), float_scalar(0), float_scalar(0)};
  double weight = 2;
  double mean = 0;
  double variance = 0;
  int step = 0;
  for (const double gradient : {0.5, -3.0, 1.25}) {
    state.gradient.add_(gradient);
    reference.adamw(state, {float_scalar(++step), float_scalar(0.125), float_scalar(0.5), 0.9,
                            0.999, 0.01, 0.2});
    mean = 0.9 * mean + 0.1 * gradient / 2;
    variance = 0.999 * variance + 0.001 * gradient * gradient / 4;
    weight =
        weight * (1 - 0.125 * 0.2) - 0.125 * mean / (1 - std::pow(0.9, step)) /
                                         (std::sqrt(variance / (1 - std::pow(0.999, step))) + 0.01);
    EXPECT_NEAR(state.weight.item<double>(), weight, 1e-6);
    EXPECT_EQ(state.gradient.item<double>(), 0);
  }
}

}  // namespace
}  // namespace weft
