// The tuned kernels against the reference, on random shapes.

#include "kernels/variants.h"
#include "weft/base/range.h"

namespace weft {
namespace {

/// A tensor to add to, once for each side.
struct Twin {
  explicit Twin(const Tensor& start)
      : actual(start), expected(start.defined() ? start.clone() : Tensor()) {}

  testing::AssertionResult matches(double tolerance = 0) const {
    return actual.defined() ? agrees(actual, expected, tolerance) : testing::AssertionSuccess();
  }

  Tensor actual;
  Tensor expected;
};

Tensor maybe(Draw& draw, at::IntArrayRef shape, DType type = at::kFloat) {
  return draw.coin() ? draw.normal(shape, type) : Tensor();
}

void check_linear(Variant& variant, int64_t tokens, int64_t in, int64_t out) {
  auto& [kernels, type, draw] = variant;
  const bool transposed = draw.coin();
  const auto matrix = [&](DType of) {
    return transposed ? draw.normal({in, out}, of).t() : draw.normal({out, in}, of);
  };
  const Tensor x = draw.normal({1, tokens, in}, type);
  const Tensor upstream = draw.normal({1, tokens, out}, type);
  const Tensor weight = matrix(type);
  const Tensor bias = maybe(draw, {out});
  EXPECT_TRUE(agrees(kernels.linear(x, weight, bias), reference.linear(x, weight, bias), 0, 1));
  EXPECT_TRUE(agrees(kernels.linear_backward_input(upstream, weight),
                     reference.linear_backward_input(upstream, weight), 0, 1));

  const Twin weight_gradient(matrix(at::kFloat));
  const Twin bias_gradient(maybe(draw, {out}));
  kernels.linear_backward_weight(upstream, x, weight_gradient.actual, bias_gradient.actual);
  reference.linear_backward_weight(upstream, x, weight_gradient.expected, bias_gradient.expected);
  EXPECT_TRUE(weight_gradient.matches());
  EXPECT_TRUE(bias_gradient.matches());
}

TEST(CpuKernels, LinearMatchesTheReference) {
  for_each_variant(6, [](Variant& variant) {
    Draw& draw = variant.draw;
    const int64_t tokens = draw.one_of({0, 1, 1, 2, 37});
    const int64_t in = draw.one_of({0, 1, 7, 64, 203, 203});
    check_linear(variant, tokens, in, draw.one_of({0, 1, 5, 48, 331, 331}));
  });
}

TEST(CpuKernels, LinearMatchesTheReferenceOverSeveralPanels) {
  for_each_variant(1, [](Variant& variant) {
    Shape sizes{401, 401, 401};
    sizes[variant.draw.between(0, 2)] = 811;
    sizes[variant.draw.between(0, 2)] = 139;
    check_linear(variant, sizes[0], sizes[1], sizes[2]);
  });
}

TEST(CpuKernels, NormMatchesTheReference) {
  for_each_variant(4, [](Variant& variant) {
    auto& [kernels, type, draw] = variant;
    const int64_t width = draw.one_of({1, 3, 32, 301});
    const Shape shape{2, draw.one_of({0, 1, 5, 150}), width};
    const Tensor stream = draw.normal(shape).add(draw.one_of({0, 5}));
    const Tensor branch = maybe(draw, shape, type);
    const Norm norm{draw.coin() ? NormKind::rms : NormKind::layer, 0.01, draw.normal({width}),
                    maybe(draw, {width})};
    const Normed actual = kernels.add_norm(stream, branch, norm, type);
    const Normed expected = reference.add_norm(stream, branch, norm, type);
    EXPECT_TRUE(agrees(actual.sum, expected.sum));
    EXPECT_TRUE(agrees(actual.output, expected.output));

    const Normed upstream{maybe(draw, shape), draw.normal(shape, type)};
    const Twin weight(draw.normal({width}));
    const Twin bias(maybe(draw, {width}));
    EXPECT_TRUE(agrees(
        kernels.add_norm_backward(upstream, actual.sum, norm, weight.actual, bias.actual),
        reference.add_norm_backward(upstream, actual.sum, norm, weight.expected, bias.expected), 0,
        1));
    EXPECT_TRUE(weight.matches());
    EXPECT_TRUE(bias.matches());
  });
}

TEST(CpuKernels, RotationMatchesTheReferenceAndStaysInsideItsView) {
  for_each_variant(3, [](Variant& variant) {
    auto& [kernels, type, draw] = variant;
    const int64_t tokens = draw.one_of({0, 1, 90});
    const int64_t half = draw.one_of({1, 5, 32, 41});
    const Twin fused(draw.normal({2, tokens, 7, 2 * half}, type));
    const Tensor angles = draw.normal({2, tokens, half});
    const bool inverse = draw.coin();
    kernels.rotate(fused.actual.narrow(2, 1, 5), angles.cos(), angles.sin(), inverse);
    reference.rotate(fused.expected.narrow(2, 1, 5), angles.cos(), angles.sin(), inverse);
    EXPECT_TRUE(fused.matches());
  });
}

TEST(CpuKernels, ActivationsMatchTheReference) {
  for_each_variant(1, [](Variant& variant) {
    auto& [kernels, type, draw] = variant;
    for (const Activation kind :
         {Activation::silu, Activation::gelu, Activation::gelu_tanh, Activation::relu}) {
      const bool gated = draw.coin();
      const Shape shape{draw.one_of({0, 3, 130}), 2 * draw.one_of({3, 16, 131})};
      const Tensor x = draw.normal(shape, type, draw.one_of({1, 3, 100}));
      const Tensor expected = reference.activate(x, kind, gated);
      const Tensor upstream = draw.normal(expected.sizes(), type);
      EXPECT_TRUE(agrees(kernels.activate(x, kind, gated), expected));
      EXPECT_TRUE(agrees(kernels.activate_backward(upstream, x, kind, gated),
                         reference.activate_backward(upstream, x, kind, gated)));
    }
  });
}

Heads split_heads(const Tensor& fused, int64_t kv_heads, Range queries, Range keys) {
  const Tensors parts =
      fused.split_with_sizes({fused.size(2) - 2 * kv_heads, kv_heads, kv_heads}, 2);
  return {parts[0].slice(1, queries.begin, queries.end), parts[1].slice(1, keys.begin, keys.end),
          parts[2].slice(1, keys.begin, keys.end)};
}

/// One or two rows of the same examples, of which only some tokens are queries and some are keys.
void check_attention(Variant& variant, const std::vector<int64_t>& lengths, Range queries,
                     Range keys, std::optional<int64_t> window = {}) {
  auto& [kernels, type, draw] = variant;
  const TokenPlaces places = places_of(lengths);
  const int64_t rows = draw.between(1, 2);
  const auto places_in = [&](Range range) {
    const auto cut = [&](const Tensor& x) {
      return x.expand({rows, -1}).slice(1, range.begin, range.end);
    };
    return TokenPlaces{cut(places.segments), cut(places.positions)};
  };
  const int64_t kv_heads = draw.between(1, 2);
  const int64_t group = draw.one_of({1, 3});
  const int64_t head_dim = draw.one_of({1, 7, 16, 64, 83});
  const Shape shape{rows, places.segments.size(1), (group + 2) * kv_heads, head_dim};
  const Heads heads = split_heads(draw.normal(shape, type), kv_heads, queries, keys);
  const AttentionMask mask{places_in(queries), places_in(keys), 2 / std::sqrt(head_dim), window};

  const Attended actual = kernels.attention(heads, mask);
  const Attended expected = reference.attention(heads, mask);
  EXPECT_TRUE(agrees(actual.output, expected.output));
  EXPECT_TRUE(agrees(actual.log_sum_exp, expected.log_sum_exp));

  const Tensor upstream = draw.normal(heads.q.sizes(), type);
  const Twin gradient(draw.normal(shape, type));
  kernels.attention_backward(upstream, heads, mask, expected,
                             split_heads(gradient.actual, kv_heads, queries, keys));
  reference.attention_backward(upstream, heads, mask, expected,
                               split_heads(gradient.expected, kv_heads, queries, keys));
  EXPECT_TRUE(gradient.matches());
}

TEST(CpuKernels, AttentionMatchesTheReference) {
  for_each_variant(2, [](Variant& variant) {
    std::vector<int64_t> lengths(variant.draw.between(0, 3));
    Range all;
    for (int64_t& length : lengths) all.end += length = variant.draw.one_of({1, 2, 21, 64, 131});
    check_attention(variant, lengths, all, all);
  });
}

TEST(CpuKernels, AttentionMatchesTheReferenceOnACacheAndOnOneBlockOfKeys) {
  for_each_variant(1, [](Variant& variant) {
    check_attention(variant, {250}, {249, 250}, {0, 250});
    check_attention(variant, {30, 120, 9}, {10, 159}, {variant.draw.between(20, 60), 140});
    check_attention(variant, {5}, {0, 5}, {0, 0});
  });
}

TEST(CpuKernels, AttentionMatchesTheReferenceInAWindow) {
  for_each_variant(1, [](Variant& variant) {
    const int64_t window = variant.draw.one_of({1, 2, 30, 100});
    check_attention(variant, {210, 5}, {0, 215}, {0, 215}, window);
    check_attention(variant, {250}, {60, 250}, {20, 120}, window);
  });
}

TEST(CpuKernels, PiecesOfTheVocabularyScoreAsTheWholeDoes) {
  for_each_variant(1, [](Variant& variant) {
    auto& [kernels, type, draw] = variant;
    const HeadInput whole{draw.normal({19, 24}, type), draw.normal({403, 24}, type, 0.4),
                          draw.targets(19, 403), 64};
    const Tensor logits = whole.hidden.to(at::kFloat).mm(whole.weight.to(at::kFloat).t());
    const Tensor token_weights = draw.normal({19});
    const Tensor expected = logits.new_zeros({403, 24});
    reference.cross_entropy(whole, token_weights, expected);
    const Tensor largest = logits.amax(1);
    LogitSummary all{largest, logits.sub(largest.unsqueeze(1)).exp().sum(1), largest, largest};
    for (const Range words : {Range{0, 0}, Range{0, 2}, Range{2, 403}}) {
      const Tensor is_here = whole.targets.ge(words.begin).logical_and(whole.targets.lt(words.end));
      const Tensor target = logits.gather(1, whole.targets.clamp_min(0).unsqueeze(1)).squeeze(1);
      HeadInput piece = whole;
      piece.weight = rows_of(whole.weight, words);
      piece.first_word = words.begin;
      piece.join = [&](const LogitSummary& own) {
        EXPECT_TRUE(agrees(own.target, target.mul(is_here), 0, 1));
        EXPECT_TRUE(agrees(own.sum.mul(own.largest.exp()),
                           logits.slice(1, words.begin, words.end).exp().sum(1)));
        return all;
      };
      for (const Kernels* each : {&kernels, &reference}) {
        const Tensor gradient = logits.new_zeros({words.size(), 24});
        each->cross_entropy(piece, token_weights, gradient);
        EXPECT_TRUE(agrees(gradient, rows_of(expected, words), tolerance_for(type)));
      }
    }
  });
}

TEST(CpuKernels, CrossEntropyMatchesTheReference) {
  for_each_variant(3, [](Variant& variant) {
    auto& [kernels, type, draw] = variant;
    const int64_t tokens = draw.one_of({0, 1, 19, 90, 90});
    const int64_t vocabulary = draw.one_of({1, 3, 1003, 2501});
    const int64_t width = draw.one_of({1, 24, 131});
    HeadInput head{draw.normal({tokens, width}, type),
                   draw.normal({vocabulary, width}, type, 2 / std::sqrt(width)),
                   draw.targets(tokens, vocabulary), draw.one_of({7, 64, 1000})};
    const Tensor best = head.hidden.to(at::kFloat).mm(head.weight.to(at::kFloat).t()).argmax(1);
    head.targets = best.where(draw.normal({tokens}).gt(0.5), head.targets);
    const Tensor token_weights = draw.normal({tokens});

    const Twin weight_gradient(draw.normal({vocabulary, width}));
    const HeadGradient actual = kernels.cross_entropy(head, token_weights, weight_gradient.actual);
    const HeadGradient expected =
        reference.cross_entropy(head, token_weights, weight_gradient.expected);
    for (const TokenScores& scores : {actual.scores, kernels.score_targets(head)}) {
      EXPECT_TRUE(agrees(scores.log_probs, expected.scores.log_probs, 0, 1));
      EXPECT_TRUE(scores.correct.equal(expected.scores.correct));
    }
    EXPECT_TRUE(agrees(actual.hidden, expected.hidden, 0, 0.1));
    // The logits' gradient enters a native product in the compute type.
    EXPECT_TRUE(weight_gradient.matches(tolerance_for(type)));
  });
}

TEST(CpuKernels, TheOptimizerMatchesTheReference) {
  for_each_variant(1, [](Variant& variant) {
    auto& [kernels, type, draw] = variant;
    const Shape shape{draw.one_of({0, 1, 37, 90001})};
    const Twin weight(draw.normal(shape));
    const Twin gradient(draw.normal(shape));
    const Twin mean(draw.normal(shape));
    const Twin variance(draw.normal(shape).square());
    EXPECT_TRUE(agrees(kernels.sum_of_squares(gradient.actual),
                       reference.sum_of_squares(gradient.actual), 1e-12));

    const AdamStep step{float_scalar(draw.one_of({1, 2, 5000})),
                        float_scalar(0.1),
                        float_scalar(0.7),
                        0.9,
                        0.999,
                        0.01,
                        0.3};
    kernels.adamw({weight.actual, gradient.actual, mean.actual, variance.actual}, step);
    reference.adamw({weight.expected, gradient.expected, mean.expected, variance.expected}, step);
    for (const Twin& twin : {weight, gradient, mean, variance}) EXPECT_TRUE(twin.matches());
  });
}

}  // namespace
}  // namespace weft
