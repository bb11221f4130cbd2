#include <ATen/ops/cat.h>
#include <ATen/ops/conv1d.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/stack.h>
#include <gtest/gtest.h>

#include "tensors.h"
#include "variants.h"
#include "weft/kernels/autograd.h"

namespace weft {
namespace {

/// Some examples, of which the first may have begun earlier.
Tensor draw_positions(Draw& draw) {
  std::vector<int64_t> positions;
  int64_t first = draw.one_of({0, 1, 7});
  for (int64_t examples = draw.between(0, 3); examples > 0; --examples, first = 0) {
    const int64_t length = draw.one_of({1, 2, 17, 64, 65, 150});
    for (int64_t token = 0; token < length; ++token) positions.push_back(first + token);
  }
  return tensor_of(positions);
}

/// A view, as of a fused linear's output.
Tensor draw_strided(Draw& draw, int64_t tokens, const Shape& sizes, DType type) {
  const int64_t width = c10::multiply_integers(sizes);
  return draw.normal({tokens, width + 3}, type).narrow(1, 2, width).unflatten(1, sizes);
}

Recurrence draw_recurrence(Draw& draw, DType type, const Tensor& positions) {
  Recurrence input{
      .positions = positions, .is_delta_rule = draw.coin(), .group = draw.between(1, 3)};
  input.first_head = draw.between(0, input.group - 1);
  const int64_t tokens = positions.size(0);
  const int64_t heads = draw.between(1, 5);
  const Shape keys{input.key_head_of(heads - 1) + 1, draw.one_of({3, 16, 41})};
  const int64_t value_dim = draw.one_of({2, 16, 70});
  input.q = draw_strided(draw, tokens, keys, type);
  // Keys that are nearly the same make the delta rule's triangular system hardest.
  input.k = draw_strided(draw, tokens, keys, type).add_(draw.one_of({0, 5}));
  input.v = draw_strided(draw, tokens, {heads, value_dim}, type);
  input.log_decay =
      draw.normal({tokens, heads}, at::kFloat, draw.one_of({1, 3})).sub(3).exp().neg();
  input.beta = draw.normal({tokens, heads}, at::kFloat, 2).sigmoid();
  input.state = draw.normal({heads, keys[1], value_dim});
  return input;
}

/// The definition, in float64. x is q, k, v, the log decay, beta and the state.
Tensors token_by_token(const Tensors& x, const Recurrence& input) {
  const auto scaled = [&](const Tensor& keys, double length) {
    std::vector<int64_t> heads(x[2].size(1));
    for (int64_t head = 0; head < x[2].size(1); ++head)
      heads[head] = (head + input.first_head) / input.group;
    const Tensor each = keys.index_select(1, tensor_of(heads));
    return (input.is_delta_rule ? each.div(each.square().sum(2, true).add(1e-6).sqrt()).mul(length)
                                : each)
        .unsqueeze(3)
        .unbind();
  };
  const Tensors q = scaled(x[0], 1 / std::sqrt(x[0].size(2)));
  const Tensors k = scaled(x[1], 1);
  const Tensors v = x[2].unsqueeze(2).unbind();
  const Tensors decay = x[3].exp().unsqueeze(2).unsqueeze(3).unbind();
  const Tensors beta = x[4].unsqueeze(2).unsqueeze(3).unbind();
  Tensor state = x[5];
  Tensors outputs;
  for (size_t token = 0; token < q.size(); ++token) {
    state =
        state.mul(decay[token]).mul(input.positions.const_data_ptr<int64_t>()[token] == 0 ? 0 : 1);
    const Tensor error = input.is_delta_rule ? v[token].sub(k[token].mT().bmm(state)) : v[token];
    state = state.add(k[token].mul(error).mul(beta[token]));
    outputs.push_back(q[token].mT().bmm(state).squeeze(1));
  }
  return {outputs.empty() ? x[2] : at::stack(outputs), state};
}

Tensors in_float64(Tensors tensors) {
  for (Tensor& each : tensors) each = each.to(at::kDouble);
  return tensors;
}

void expect_same(const Tensors& actual, const Tensors& exact) {
  for (size_t index = 0; index < exact.size(); ++index)
    EXPECT_TRUE(agrees(actual[index], exact[index].to(actual[index].scalar_type()), 0, 0.1))
        << "result " << index;
}

void expect_definition(const Kernels& kernels, const Recurrence& input, Draw& draw) {
  const Tensors x =
      in_float64({input.q, input.k, input.v, input.log_decay, input.beta, input.state});
  const RecurrenceResult result = kernels.scan(input);
  expect_same({result.output, result.state}, token_by_token(x, input));

  const RecurrenceResult upstream{draw.normal(input.v.sizes(), input.v.scalar_type()),
                                  draw.normal(input.state.sizes())};
  const RecurrenceGradients back = kernels.scan_backward(upstream, input);
  expect_same({back.q, back.k, back.v, back.log_decay, back.beta, back.state},
              gradients_of([&](const Tensors& leaves) { return token_by_token(leaves, input); }, x,
                           in_float64({upstream.output, upstream.state})));
}

TEST(RecurrentKernels, ScanIsTheRecurrenceTokenByToken) {
  for_each_variant(1, [](Variant& variant) {
    auto& [kernels, type, draw] = variant;
    expect_definition(kernels, draw_recurrence(draw, type, draw_positions(draw)), draw);
  });
}

TEST(RecurrentKernels, TheReferenceCarriesItsStateFromWindowToWindow) {
  Draw draw(3);
  Recurrence input =
      draw_recurrence(draw, at::kFloat, places_of({recurrence_window + 70}).positions[0]);
  input.is_delta_rule = true;
  expect_definition(reference, input, draw);
}

TEST(RecurrentKernels, ConvolutionIsTorchsOnEachExample) {
  for_each_variant(1, [](Variant& variant) {
    const Kernels& kernels = variant.kernels;
    Draw& draw = variant.draw;
    const Shape lengths{draw.one_of({1, 2, 300}), draw.one_of({1, 5})};
    const int64_t channels = draw.one_of({1, 16, 301});
    const int64_t taps = draw.between(1, 5);
    const Convolution input{draw_strided(draw, lengths[0] + lengths[1], {channels}, variant.type),
                            draw.normal({channels, taps}), draw.normal({channels}),
                            places_of(lengths).positions[0], draw.coin()};
    const auto definition = [&](const Tensors& x) {
      Tensors outputs;
      for (const Tensor& example : x[0].split_with_sizes(lengths))
        outputs.push_back(at::conv1d(example.t(), x[1].unsqueeze(1), x[2], 1, taps - 1, 1, channels)
                              .t()
                              .narrow(0, 0, example.size(0)));
      return Tensors{input.applies_silu ? at::silu(at::cat(outputs)) : at::cat(outputs)};
    };
    const Tensors x = in_float64({input.x, input.weight, input.bias});
    const Tensor upstream = draw.normal(input.x.sizes(), variant.type);
    const ConvolutionGradients back = kernels.convolve_backward(upstream, input);
    expect_same({kernels.convolve(input)}, definition(x));
    expect_same({back.x, back.weight, back.bias},
                gradients_of(definition, x, in_float64({upstream})));
  });
}

TEST(RecurrentKernels, GatedNormMatchesTheReference) {
  for_each_variant(1, [](Variant& variant) {
    auto& [kernels, type, draw] = variant;
    const int64_t tokens = draw.one_of({0, 3, 400});
    const int64_t size = draw.one_of({7, 16, 131});
    const int64_t width = size * draw.between(1, 3);
    const GatedNorm input{draw_strided(draw, tokens, {width}, type),
                          draw_strided(draw, tokens, {width}, type),
                          draw.normal({width}),
                          size,
                          1e-3,
                          draw.coin()};
    const Tensor upstream = draw.normal({tokens, width}, type);
    const GatedNormGradients back = kernels.gated_norm_backward(upstream, input);
    const GatedNormGradients expected = reference.gated_norm_backward(upstream, input);
    expect_same({kernels.gated_norm(input), back.x, back.gate, back.weight},
                {reference.gated_norm(input), expected.x, expected.gate, expected.weight});
  });
}

}  // namespace
}  // namespace weft
