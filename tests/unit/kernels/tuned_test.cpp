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

/// For a float32 result of LoRA or the head. A GPU rounds a value on the way to it, and a CPU none.
double tolerance_of_chain(const Kernels& kernels, DType type) {
  return tolerance_for(kernels.roundings() > 1 ? type : at::kFloat);
}

/// For the head's gradient. That of the logits is rounded, and on a GPU so are the logits.
double tolerance_of_head(const Kernels& kernels, DType type) {
  return tolerance_for(type) * (type == at::kFloat ? 1 : kernels.roundings());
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

  if (kernels.converts_weights(type)) {
    const Tensor stored = matrix(type == at::kFloat ? at::kBFloat16 : at::kFloat);
    EXPECT_TRUE(
        agrees(kernels.linear(x, stored, bias), reference.linear(x, stored.to(type), bias), 0, 1));
  }

  const Twin weight_gradient(matrix(at::kFloat));
  const Twin bias_gradient(maybe(draw, {out}));
  kernels.linear_backward_weight(upstream, x, weight_gradient.actual, bias_gradient.actual);
  reference.linear_backward_weight(upstream, x, weight_gradient.expected, bias_gradient.expected);
  EXPECT_TRUE(weight_gradient.matches());
  EXPECT_TRUE(bias_gradient.matches());

  kernels.linear_backward_weight(upstream, x, {}, bias_gradient.actual);
  reference.linear_backward_weight(upstream, x, {}, bias_gradient.expected);
  EXPECT_TRUE(bias_gradient.matches());
}

TEST(TunedKernels, LinearMatchesTheReference) {
  for_each_variant(6, [](Variant& variant) {
    Draw& draw = variant.draw;
    const int64_t tokens = draw.one_of({0, 1, 1, 2, 37});
    const int64_t in = draw.one_of({0, 1, 7, 64, 203, 203});
    check_linear(variant, tokens, in, draw.one_of({0, 1, 5, 48, 331, 331}));
  });
}

TEST(TunedKernels, LinearMatchesTheReferenceOverSeveralPanels) {
  for_each_variant(1, [](Variant& variant) {
    Shape sizes{401, 401, 401};
    sizes[variant.draw.between(0, 2)] = 811;
    sizes[variant.draw.between(0, 2)] = 139;
    check_linear(variant, sizes[0], sizes[1], sizes[2]);
  });
}

TEST(TunedKernels, GroupedLinearMatchesTheReference) {
  for_each_variant(2, [](Variant& variant) {
    auto& [kernels, type, draw] = variant;
    std::vector<int32_t> ends;
    for (int64_t groups = draw.between(1, 6); groups > 0; --groups)
      ends.push_back((ends.empty() ? 0 : ends.back()) + draw.one_of({0, 1, 9, 70}));
    const RowGroups groups(tensor_of(ends));
    const Shape shape{std::ssize(ends), draw.one_of({1, 40, 131}), draw.one_of({1, 24, 77})};
    const Tensor weights = draw.normal(shape, type);
    const Tensor x = draw.normal({ends.back(), shape[2]}, type);
    const Tensor upstream = draw.normal({ends.back(), shape[1]}, type);
    EXPECT_TRUE(agrees(kernels.grouped_linear(x, weights, groups),
                       reference.grouped_linear(x, weights, groups), 0, 1));
    EXPECT_TRUE(agrees(kernels.grouped_linear(upstream, weights.mT(), groups),
                       reference.grouped_linear(upstream, weights.mT(), groups), 0, 1));
    const Twin sum(draw.normal(shape));
    kernels.grouped_linear_backward_weight(upstream, x, groups, sum.actual);
    reference.grouped_linear_backward_weight(upstream, x, groups, sum.expected);
    EXPECT_TRUE(sum.matches(tolerance_of_chain(kernels, type)));

    const Tensor rows = draw.targets(12, std::max(1, ends.back())).clamp_min(0).view({4, 3});
    if (ends.back() > 0) {
      EXPECT_TRUE(agrees(kernels.sum_rows(x, rows), reference.sum_rows(x, rows)));
    }
  });
}

TEST(TunedKernels, NormMatchesTheReference) {
  for_each_variant(4, [](Variant& variant) {
    auto& [kernels, type, draw] = variant;
    const int64_t width = draw.one_of({1, 3, 16, 80, 301});
    const Shape shape{2, draw.one_of({0, 1, 5, 150}), width};
    const Tensor residual = draw.normal(shape).add(draw.one_of({0, 5}));
    const Tensor branch = maybe(draw, shape, type);
    const Norm norm{draw.coin() ? NormKind::rms : NormKind::layer, 0.01, draw.normal({width}),
                    maybe(draw, {width})};
    const NormOutput actual = kernels.add_norm(residual, branch, norm, type);
    const NormOutput expected = reference.add_norm(residual, branch, norm, type);
    EXPECT_TRUE(agrees(actual.sum, expected.sum));
    EXPECT_TRUE(agrees(actual.output, expected.output));

    const NormOutput upstream{maybe(draw, shape), draw.normal(shape, type)};
    const Twin weight(maybe(draw, {width}));
    const Twin bias(maybe(draw, {width}));
    const Residual back = kernels.add_norm_backward(upstream, actual.sum, norm, weight.actual,
                                                    bias.actual, branch.defined());
    const Residual wanted = reference.add_norm_backward(upstream, actual.sum, norm, weight.expected,
                                                        bias.expected, false);
    EXPECT_TRUE(agrees(back.stream, wanted.stream, 0, 1));
    EXPECT_TRUE(branch.defined() ? back.branch.equal(back.stream.to(type))
                                 : !back.branch.defined());
    EXPECT_TRUE(weight.matches());
    EXPECT_TRUE(bias.matches());
  });
}

TEST(TunedKernels, RotationMatchesTheReferenceAndStaysInsideItsView) {
  for_each_variant(3, [](Variant& variant) {
    auto& [kernels, type, draw] = variant;
    const int64_t tokens = draw.one_of({0, 1, 90});
    const int64_t half = draw.one_of({1, 5, 32, 41});
    const Twin fused(draw.normal({2, tokens, 7, 2 * half + draw.one_of({0, 3, 48})}, type));
    const auto turned = [&](const Tensor& x) { return x.narrow(2, 1, 5).narrow(3, 0, 2 * half); };
    const Tensor angles = draw.normal({2, tokens, half});
    const double factor = draw.coin() ? 1 : 1.3;
    const Tensor cos = angles.cos().mul(factor);
    const Tensor sin = angles.sin().mul(factor);
    const bool inverse = draw.coin();
    kernels.rotate(turned(fused.actual), cos, sin, inverse);
    reference.rotate(turned(fused.expected), cos, sin, inverse);
    EXPECT_TRUE(fused.matches());
  });
}

TEST(TunedKernels, ActivationsMatchTheReference) {
  for_each_variant(1, [](Variant& variant) {
    auto& [kernels, type, draw] = variant;
    for (const Activation kind :
         {Activation::silu, Activation::gelu, Activation::gelu_tanh, Activation::relu,
          Activation::relu2, Activation::clamped_swiglu}) {
      const bool gated = draw.coin() || kind == Activation::clamped_swiglu;
      const Shape shape{draw.one_of({0, 3, 130}), 2 * draw.one_of({3, 16, 131})};
      const Tensor x = draw.normal(shape, type, draw.one_of({1, 3, 100}));
      const Tensor expected = reference.activate(x, kind, gated);
      const Tensor upstream = draw.normal(expected.sizes(), type);
      EXPECT_TRUE(agrees(kernels.activate(x, kind, gated), expected));
      EXPECT_TRUE(agrees(kernels.activate_backward(upstream, x, kind, gated),
                         reference.activate_backward(upstream, x, kind, gated)));

      const Tensor scales = draw.normal({shape[0]});
      const Tensor exact = x.to(at::kFloat);
      EXPECT_TRUE(agrees(kernels.scaled_activate(x, scales, kind, gated),
                         reference.scaled_activate(exact, scales, kind, gated).to(type),
                         kernels.roundings() * tolerance_for(type)));
      const auto [of_x, of_scales] =
          kernels.scaled_activate_backward(upstream, x, scales, kind, gated);
      const auto wanted =
          reference.scaled_activate_backward(upstream.to(at::kFloat), exact, scales, kind, gated);
      EXPECT_TRUE(agrees(of_x, wanted.first.to(type), kernels.roundings() * tolerance_for(type)));
      EXPECT_TRUE(agrees(of_scales, wanted.second, 2 * tolerance_of_chain(kernels, type)));
    }
  });
}

Heads split_heads(const Tensor& fused, int64_t kv_heads, Range queries, Range keys) {
  const Tensors parts =
      fused.split_with_sizes({fused.size(2) - 2 * kv_heads, kv_heads, kv_heads}, 2);
  return {parts[0].slice(1, queries.begin, queries.end), parts[1].slice(1, keys.begin, keys.end),
          parts[2].slice(1, keys.begin, keys.end)};
}

struct AttentionCase {
  std::optional<int64_t> window;
  std::optional<double> soft_cap;
  double bias = 0;  ///< the deviation of the keys' biases
  std::vector<int64_t> groups{1, 3};
  std::vector<int64_t> head_dims{1, 7, 16, 64, 83};
};

/// Contiguous, strided or expanded.
Tensor key_bias(Draw& draw, int64_t rows, int64_t heads, int64_t keys, double deviation) {
  const auto normal = [&](at::IntArrayRef shape) { return draw.normal(shape).mul(deviation); };
  switch (draw.between(0, 2)) {
    case 0: return normal({rows, heads, keys});
    case 1: return normal({rows, keys, heads + 2}).narrow(2, 1, heads).mT();
    default: return normal({1, heads, keys}).expand({rows, -1, -1});
  }
}

/// One or two rows of the same examples, of which only some tokens are queries and some are keys.
void check_attention(Variant& variant, const std::vector<int64_t>& lengths, Range queries,
                     Range keys, const AttentionCase& options = {}) {
  auto& [kernels, type, draw] = variant;
  const TokenPositions places = places_of(lengths);
  const int64_t rows = draw.between(1, 2);
  const auto places_in = [&](Range range) {
    const auto cut = [&](const Tensor& x) {
      return x.expand({rows, -1}).slice(1, range.begin, range.end);
    };
    return TokenPositions{cut(places.segments), cut(places.positions)};
  };
  const int64_t kv_heads = draw.between(1, 2);
  const int64_t group = draw.one_of(options.groups);
  const int64_t head_dim = draw.one_of(options.head_dims);
  const Shape shape{rows, places.segments.size(1), (group + 2) * kv_heads, head_dim};
  const Heads heads = split_heads(draw.normal(shape, type), kv_heads, queries, keys);
  AttentionMask mask{places_in(queries), places_in(keys), 2 / std::sqrt(head_dim), options.window,
                     options.soft_cap};
  if (options.bias != 0) {
    mask.key_bias = key_bias(draw, rows, group * kv_heads, keys.size(), options.bias);
  }
  // A score is rounded at the size of its bias, up to four deviations, and its weight inherits
  // that.
  const double tolerance = tolerance_for(type) + 4 * options.bias * 0x1p-23;

  const AttentionResult actual = kernels.attention(heads, mask);
  const AttentionResult expected = reference.attention(heads, mask);
  EXPECT_TRUE(agrees(actual.output, expected.output, tolerance));
  EXPECT_TRUE(agrees(actual.log_sum_exp, expected.log_sum_exp));

  const Tensor upstream = draw.normal(heads.q.sizes(), type);
  const Twin gradient(draw.normal(shape, type));
  kernels.attention_backward(upstream, heads, mask, expected,
                             split_heads(gradient.actual, kv_heads, queries, keys));
  reference.attention_backward(upstream, heads, mask, expected,
                               split_heads(gradient.expected, kv_heads, queries, keys));
  EXPECT_TRUE(gradient.matches(tolerance));
}

TEST(TunedKernels, AttentionMatchesTheReference) {
  for_each_variant(2, [](Variant& variant) {
    std::vector<int64_t> lengths(variant.draw.between(0, 3));
    Range all;
    for (int64_t& length : lengths) all.end += length = variant.draw.one_of({1, 2, 21, 64, 131});
    check_attention(variant, lengths, all, all);
  });
}

TEST(TunedKernels, AttentionMatchesTheReferenceOnACacheAndOnOneBlockOfKeys) {
  for_each_variant(1, [](Variant& variant) {
    check_attention(variant, {250}, {249, 250}, {0, 250});
    check_attention(variant, {30, 120, 9}, {10, 159}, {variant.draw.between(20, 60), 140});
    check_attention(variant, {5}, {0, 5}, {0, 0});
  });
}

TEST(TunedKernels, AttentionMatchesTheReferenceInAWindow) {
  for_each_variant(1, [](Variant& variant) {
    const int64_t window = variant.draw.one_of({1, 2, 30, 100});
    check_attention(variant, {210, 5}, {0, 215}, {0, 215}, {window});
    check_attention(variant, {250}, {60, 250}, {20, 120}, {window});
  });
}

TEST(TunedKernels, AttentionMatchesTheReferenceWithACapAndABias) {
  for_each_variant(1, [](Variant& variant) {
    Draw& draw = variant.draw;
    AttentionCase options{.groups = {1, 3, 5}, .head_dims = {7, 16}};
    if (draw.coin()) options.window = 30;
    if (draw.coin()) options.soft_cap = draw.one_of({1, 3, 50});
    options.bias = draw.one_of({options.soft_cap ? 0 : 1, 1, 100});
    check_attention(variant, {131, 5}, {0, 136}, {0, 136}, options);
    check_attention(variant, {150}, {draw.one_of({60, 149}), 150}, {20, 130}, options);
  });
}

TEST(TunedKernels, AttentionMatchesTheReferenceOnWideHeadsAndOnManyThatShareTheirKeys) {
  for_each_variant(1, [](Variant& variant) {
    check_attention(variant, {99}, {70, 99}, {0, 99}, {.groups = {2}, .head_dims = {80, 96, 256}});
    check_attention(variant, {17, 2}, {0, 19}, {0, 19},
                    {.bias = 1, .groups = {71}, .head_dims = {8, 64}});
  });
}

/// Each of the options is on half of the time.
HeadInput with_options(HeadInput head, Draw& draw) {
  if (draw.coin()) head.soft_cap = draw.one_of({3, 30});
  if (draw.coin()) head.terms.label_smoothing = 0.2;
  if (draw.coin()) head.terms.z_loss = 0.03;
  return head;
}

Tensor logits_of(const HeadInput& head) {
  const Tensor logits = head.hidden.to(at::kFloat).mm(head.weight.to(at::kFloat).t());
  return head.soft_cap ? logits.div(*head.soft_cap).tanh().mul(*head.soft_cap) : logits;
}

TEST(TunedKernels, PiecesOfTheVocabularyScoreAsTheWholeDoes) {
  for_each_variant(1, [](Variant& variant) {
    auto& [kernels, type, draw] = variant;
    const HeadInput whole = with_options(
        {draw.normal({19, 24}, type), draw.normal({403, 24}, type, 0.4), draw.targets(19, 403), 64},
        draw);
    const Tensor logits = logits_of(whole);
    const Tensor token_weights = draw.normal({19});
    const Tensor expected = logits.new_zeros({403, 24});
    const Tensor losses = reference.cross_entropy(whole, token_weights, expected).scores.losses;
    const Tensor largest = logits.amax(1);
    const Tensor target = logits.gather(1, whole.targets.clamp_min(0).unsqueeze(1)).squeeze(1);
    const Tensor counted = logits.mul(whole.terms.label_smoothing != 0 ? 1 : 0);
    LogitSummary all{largest, logits.sub(largest.unsqueeze(1)).exp().sum(1), target, largest,
                     counted.sum(1)};
    for (const Range words : {Range{0, 0}, Range{0, 2}, Range{2, 403}}) {
      const Tensor is_here = whole.targets.ge(words.begin).logical_and(whole.targets.lt(words.end));
      HeadInput piece = whole;
      piece.weight = rows_of(whole.weight, words);
      piece.first_vocab_row = words.begin;
      piece.vocabulary = 403;
      piece.join = [&](const LogitSummary& own) {
        const double tolerance = tolerance_of_chain(kernels, type);
        EXPECT_TRUE(agrees(own.target, target.mul(is_here), tolerance, 1));
        EXPECT_TRUE(agrees(own.sum.mul(own.largest.exp()),
                           logits.slice(1, words.begin, words.end).exp().sum(1),
                           kernels.roundings() > 1 ? tolerance_of_head(kernels, type) : 0));
        EXPECT_TRUE(agrees(own.total, counted.slice(1, words.begin, words.end).sum(1), tolerance));
        return all;
      };
      for (const Kernels* each : {&kernels, &reference}) {
        const Tensor gradient = logits.new_zeros({words.size(), 24});
        EXPECT_TRUE(
            agrees(each->cross_entropy(piece, token_weights, gradient).scores.losses, losses));
        EXPECT_TRUE(agrees(gradient, rows_of(expected, words), tolerance_of_head(*each, type)));
      }
    }
  });
}

TEST(TunedKernels, CrossEntropyMatchesTheReference) {
  for_each_variant(3, [](Variant& variant) {
    auto& [kernels, type, draw] = variant;
    const int64_t tokens = draw.one_of({0, 1, 19, 90, 90});
    const int64_t vocabulary = draw.one_of({1, 3, 1003, 2501});
    const int64_t width = draw.one_of({1, 24, 131});
    HeadInput head = with_options({draw.normal({tokens, width}, type),
                                   draw.normal({vocabulary, width}, type, 2 / std::sqrt(width)),
                                   draw.targets(tokens, vocabulary), draw.one_of({7, 64, 1000})},
                                  draw);
    const Tensor best = logits_of(head).argmax(1);
    head.targets = best.where(draw.normal({tokens}).gt(0.5), head.targets);
    const Tensor token_weights = draw.normal({tokens});

    const Twin weight_gradient(draw.normal({vocabulary, width}));
    const HeadGradient actual = kernels.cross_entropy(head, token_weights, weight_gradient.actual);
    const HeadGradient expected =
        reference.cross_entropy(head, token_weights, weight_gradient.expected);
    for (const TokenScores& scores : {actual.scores, kernels.score_targets(head)}) {
      EXPECT_TRUE(agrees(scores.log_probs, expected.scores.log_probs,
                         tolerance_of_chain(kernels, type), 1));
      EXPECT_TRUE(
          agrees(scores.losses, expected.scores.losses, tolerance_of_chain(kernels, type), 1));
      EXPECT_TRUE(scores.correct.equal(expected.scores.correct));
    }
    // The gradient is the mean row of the weight minus the target's, which may cancel.
    const Tensor terms =
        head.weight.index_select(0, head.targets.clamp_min(0)).t().mul(token_weights);
    EXPECT_TRUE(agrees(actual.hidden, expected.hidden, 0,
                       tokens > 0 ? std::max(0.1, terms.abs().mean().item<double>()) : 0));
    EXPECT_TRUE(kernels.cross_entropy(head, token_weights, {}).hidden.equal(actual.hidden));
    EXPECT_TRUE(weight_gradient.matches(tolerance_of_head(kernels, type)));
  });
}

TEST(TunedKernels, ALargePartThatAllLogitsShareCostsTheLossNoPrecision) {
  for_each_variant(1, [](Variant& variant) {
    auto& [kernels, type, draw] = variant;
    const HeadInput head{draw.normal({19, 24}, type), draw.normal({403, 24}, type, 0.3),
                         draw.targets(19, 403), 7};
    head.hidden.select(1, 0).fill_(0);
    const Tensor expected = reference.score_targets(head).losses;
    // Near 1024, bfloat16 has only every fourth or eighth whole number.
    head.hidden.select(1, 0).fill_(draw.one_of({-32, 32}));
    head.weight.select(1, 0).fill_(32);
    EXPECT_TRUE(agrees(kernels.score_targets(head).losses, expected, 0x1p-10));
  });
}

TEST(TunedKernels, LoraMatchesTheReference) {
  for_each_variant(2, [](Variant& variant) {
    auto& [kernels, type, draw] = variant;
    const int64_t tokens = draw.one_of({0, 1, 50, 130});
    const int64_t in = draw.one_of({1, 24, 131});
    const int64_t out = draw.one_of({1, 16, 77});
    const int64_t rank = draw.one_of({1, 3, 16});
    const Dropout dropout{draw.one_of({0, 3}) / 10.0,
                          draw.normal({tokens}).abs().mul(1e8).to(at::kLong), 7,
                          draw.one_of({0, 5})};
    const Lora term{draw.normal({rank, in}, type, 1 / std::sqrt(in)).to(at::kFloat),
                    draw.normal({out, rank}, type, 1 / std::sqrt(out)).to(at::kFloat), 0.7,
                    dropout};
    // The term's columns lie among those of other terms.
    const auto own = [&](const Tensor& all) { return all.narrow(1, 8, out); };
    const Tensor x = draw.normal({tokens, in}, type);
    const Twin output(draw.normal({tokens, out + 16}, type));
    const Tensor lora_hidden = kernels.add_lora(x, term, own(output.actual));
    const Tensor exact = reference.add_lora(x, term, own(output.expected));
    const double tolerance = tolerance_of_chain(kernels, type);
    EXPECT_TRUE(output.matches(std::max(tolerance, tolerance_for(type))));

    const Tensor upstream = own(draw.normal({tokens, out + 16}, type));
    const Twin of_x(maybe(draw, {tokens, in}, type));
    const Twin down(maybe(draw, {rank, in}));
    const Twin up(maybe(draw, {out, rank}));
    kernels.lora_backward(upstream, x, lora_hidden, term, {of_x.actual, down.actual, up.actual});
    reference.lora_backward(upstream, x, exact, term, {of_x.expected, down.expected, up.expected});
    EXPECT_TRUE(of_x.matches(std::max(tolerance, tolerance_for(type))));
    EXPECT_TRUE(down.matches(tolerance));
    EXPECT_TRUE(up.matches(tolerance));
  });
}

TEST(TunedKernels, TheOptimizerMatchesTheReference) {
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
