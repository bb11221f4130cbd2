// The kernels for decoding, against training's attention and recurrence, and against arithmetic.

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

#include "kernels/variants.h"

namespace weft {
namespace {

TEST(ThinMatmul, AgreesWithTheReference) {
  for_each_variant(2, [](Variant& variant) {
    auto& [kernels, type, draw] = variant;
    const int64_t inputs = draw.one_of({0, 7, 64, 96, 203});
    const int64_t outputs = draw.one_of({1, 18, 64, 331});
    const Tensor x = draw.normal({1, draw.one_of({1, 2, 5, 7, 13, 80}), inputs}, type);
    const DType stored = kernels.converts_weights(type) && draw.coin() ? at::kFloat : type;
    const Tensor weight = draw.coin() ? draw.normal({outputs, inputs}, stored)
                                      : draw.normal({inputs, outputs}, stored).t();
    const Tensor bias = draw.coin() ? draw.normal({outputs}) : Tensor();
    EXPECT_TRUE(agrees(kernels.for_decoding().linear(x, weight, bias),
                       reference.linear(x, weight.to(type), bias)));
    EXPECT_TRUE(
        agrees(kernels.token_logits(x[0], weight), reference.token_logits(x[0], weight.to(type))));
  });
}

TEST(ThinMatmul, GivesARowTheSameBitsInAnyBatch) {
  for_each_variant(1, [](Variant& variant) {
    auto& [kernels, type, draw] = variant;
    if (&kernels.for_decoding() == &kernels) return;  // cuBLAS picks its kernel by size.
    const Tensor x = draw.normal({77, 160}, type);
    const Tensor weight = draw.normal({530, 160}, type);
    const Tensor all = kernels.token_logits(x, weight);
    for (const int64_t rows : {1, 2, 3, 4, 5, 6, 11}) {
      const int64_t first = draw.between(0, 60);
      EXPECT_TRUE(
          kernels.token_logits(x.narrow(0, first, rows), weight).equal(all.narrow(0, first, rows)));
    }
  });
}

TEST(ThinMatmul, ReadsAnyPartOfAnNf4WeightAsItIs) {
  for_each_variant(1, [](Variant& variant) {
    auto& [kernels, type, draw] = variant;
    const int64_t width = draw.one_of({40, 128, 200});
    const Tensor blocks = reference.pack_nf4(draw.normal({48 * width / 64, 64}));
    const PackedBox box{blocks, width, {draw.between(0, 9), 48}, {draw.one_of({0, 0, 5}), width}};
    const Tensor x = draw.normal({draw.between(1, 9), box.columns.size()}, type);
    const Tensor weight = x.new_empty({box.rows.size(), box.columns.size()});
    reference.unpack_nf4(box, weight);
    const Tensor bias = draw.normal({box.rows.size()});
    const Tensor output = x.new_empty({x.size(0), box.rows.size() + 3}).slice(1, 3);
    const bool has_kernel = kernels.for_decoding().quantized_linear(x, {}, box, bias, output);
    EXPECT_EQ(has_kernel, &kernels.for_decoding() != &kernels);
    EXPECT_TRUE(!has_kernel || agrees(output, reference.linear(x, weight, bias)));
  });
}

/// Sequences on shuffled pages, in a cache that holds NaN wherever no key is.
struct PagedCase {
  PagedCase(Draw& draw, DType type) {
    const int64_t group = draw.between(1, 5);
    const int64_t kv_heads = draw.between(1, 3);
    const int64_t head_dim = draw.one_of({6, 32, 64, 80});
    const int64_t sequences = draw.between(1, 4);
    const int64_t pages = 10;
    const Tensor table = draw.normal({sequences * pages}).argsort().view({sequences, pages});
    const Tensor cache =
        draw.normal({table.numel() * page_tokens, kv_heads, head_dim}, type).fill_(NAN);
    input = {.keys = cache, .values = cache.clone(), .pages = table, .group = group, .scale = 0.2};
    if (draw.coin()) input.window = draw.between(1, 90);
    if (draw.coin()) input.soft_cap = 2;
    if (draw.coin()) input.key_bias = draw.normal({1, group * kv_heads, input.most_keys()});

    Tensors newest;
    Tensors slots;
    Tensors outputs;
    Tensors sums;
    std::vector<int64_t> positions;
    for (int64_t sequence = 0; sequence < sequences; ++sequence) {
      const int64_t length = draw.one_of({1, 16, 17, 64, 65, draw.between(1, 160)});
      const Tensor qkv = draw.normal({1, length, (group + 2) * kv_heads, head_dim}, type);
      const Tensors parts = qkv.split_with_sizes({group * kv_heads, kv_heads, kv_heads}, 2);
      const Tensor own = table[sequence]
                             .unsqueeze(1)
                             .mul(page_tokens)
                             .add(at::arange(page_tokens))
                             .flatten()
                             .slice(0, 0, length);
      input.keys.index_copy_(0, own.slice(0, 0, -1), parts[1][0].slice(0, 0, -1));
      input.values.index_copy_(0, own.slice(0, 0, -1), parts[2][0].slice(0, 0, -1));
      newest.push_back(qkv.slice(1, -1));
      slots.push_back(own.slice(0, -1));
      positions.push_back(length - 1);
      const AttentionResult all = reference.attention(
          {parts[0], parts[1], parts[2]},
          {places_of({length}), places_of({length}), input.scale, input.window, input.soft_cap,
           input.key_bias.defined() ? input.key_bias.slice(2, 0, length) : Tensor()});
      outputs.push_back(all.output.slice(1, -1));
      sums.push_back(all.log_sum_exp.slice(2, -1));
    }
    input.qkv = at::cat(newest, 1);
    input.new_slots = at::cat(slots);
    input.positions = tensor_of(positions).unsqueeze(0);
    expected = {at::cat(outputs, 1), at::cat(sums, 2)};
  }

  PagedAttention input;
  AttentionResult expected;
};

TEST(PagedAttention, IsCausalAttentionsLastRow) {
  for_each_variant(2, [](Variant& variant) {
    const PagedCase paged(variant.draw, variant.type);
    for (const Kernels* kernels : {&variant.kernels, &reference}) {
      const AttentionResult result = kernels->paged_attention(paged.input);
      EXPECT_TRUE(agrees(result.output, paged.expected.output));
      EXPECT_TRUE(agrees(result.log_sum_exp, paged.expected.log_sum_exp, 0, /*least_scale=*/1));
    }
  });
}

TEST(ScanStep, GoesOnFromEachTokensOwnState) {
  for_each_variant(1, [](Variant& variant) {
    auto& [kernels, type, draw] = variant;
    const int64_t key_dim = draw.one_of({5, 32});
    const int64_t value_dim = draw.one_of({7, 48});
    const Recurrence input{.q = draw.normal({2, 3, key_dim}, type),
                           .k = draw.normal({2, 3, key_dim}, type),
                           .v = draw.normal({2, 4, value_dim}, type),
                           .log_decay = draw.normal({2, 4}).abs().neg(),
                           .beta = draw.normal({2, 4}).sigmoid(),
                           .state = draw.normal({3, 4, key_dim, value_dim}),
                           .positions = tensor_of<int64_t>({4, 9}),
                           .is_delta_rule = draw.coin(),
                           .group = 2,
                           .first_head = 1};
    const Tensor before = input.state.clone();
    const Tensor output = kernels.scan_step(input, tensor_of<int64_t>({2, 0}));
    for (const int64_t token : {0, 1}) {
      const RecurrenceResult expected =
          reference.scan(input.part({token, token + 1}, before[2 - 2 * token]));
      EXPECT_TRUE(agrees(output[token], expected.output[0]));
      EXPECT_TRUE(agrees(input.state[2 - 2 * token], expected.state));
    }
    EXPECT_TRUE(input.state[1].equal(before[1]));
  });
}

SampledTokens sample_many(const Kernels& kernels, const Tensor& logits, const SamplingCuts& cuts,
                          int64_t rows, int64_t usable) {
  const Tensor all = logits.repeat({rows, 1});
  std::vector<int64_t> keys(rows);
  std::ranges::generate(keys, [random = std::mt19937_64(0)]() mutable { return random(); });
  const Tensor options = tensor_of<float>({cuts.temperature, cuts.top_k, cuts.top_p, cuts.min_p});
  return kernels.sample({all, all, usable, options.repeat({rows, 1}), tensor_of(keys)});
}

TEST(Sampling, DrawsFromWhatEachCutLeaves) {
  const std::vector<float> given{0.1, 0.4, 0.05, 0.25, 0.2};
  const std::vector<std::pair<SamplingCuts, std::vector<double>>> cases{
      {{1, 0, 1, 0}, {0.1, 0.4, 0.05, 0.25, 0.2}},
      {{0.5, 0, 1, 0}, {0.01, 0.16, 0.0025, 0.0625, 0.04}},
      {{1, 2, 1, 0}, {0, 0.4, 0, 0.25, 0}},
      {{1, 99, 0.7, 0}, {0, 0.4, 0, 0.25, 0.2}},
      {{1, 3, 0.7, 0}, {0, 0.4, 0, 0.25, 0}},  // 0.65 is 76% of what top-k leaves.
      {{1, 0, 1, 0.2}, {0.1, 0.4, 0, 0.25, 0.2}},
      {{1, 0, 0, 0}, {0, 1, 0, 0, 0}},
      {{0, 0, 1, 0}, {0, 1, 0, 0, 0}}};
  constexpr int64_t rows = 20000;
  HostGpu gpu;
  const CudaKernels of_gpu(gpu);
  for (const Kernels* kernels :
       std::array<const Kernels*, 3>{&reference, &cpu_kernels(), &of_gpu}) {
    for (const auto& [cuts, weights] : cases) {
      const Tensor counts = sample_many(*kernels, tensor_of(given).log().add(7), cuts, rows, 5)
                                .tokens.bincount({}, 5);
      const Tensor expected = tensor_of(weights).div(tensor_of(weights).sum()).mul(rows);
      // A token that is cut adds 0 if it is never drawn, and otherwise infinity.
      const auto chi_squared = counts.sub(expected).square().div(expected).nansum().item<double>();
      EXPECT_LT(chi_squared, 18.47) << counts;  // p = 0.001 for 4 degrees of freedom
    }
  }
}

TEST(Sampling, AgreesWithTheSortingReference) {
  for_each_variant(1, [](Variant& variant) {
    Draw& draw = variant.draw;
    const int64_t vocabulary = draw.one_of({3, 17, 1003});
    // Rounding makes ties.
    const Tensor logits =
        draw.normal({vocabulary}, at::kBFloat16, 3).to(at::kFloat).add(draw.between(-50, 50));
    const SamplingCuts cuts{draw.between(0, 3) / 2.F, static_cast<float>(draw.one_of({0, 1, 9})),
                            draw.one_of({10, 10, 9, 3}) / 10.F, draw.one_of({0, 0, 1}) / 16.F};
    const SampledTokens own = sample_many(variant.kernels, logits, cuts, 20, vocabulary - 1);
    EXPECT_TRUE(own.tokens.equal(sample_many(reference, logits, cuts, 20, vocabulary - 1).tokens));
    const Tensor uncut = logits.div(cuts.temperature == 0 ? 1 : cuts.temperature).log_softmax(0);
    EXPECT_TRUE(agrees(own.log_probs, uncut.index_select(0, own.tokens), 0, /*least_scale=*/1));
  });
}

TEST(Sampling, ShowsALogitThatIsNotFinite) {
  for_each_variant(1, [](Variant& variant) {
    const Tensor logits = variant.draw.normal({40});
    logits[variant.draw.between(0, 39)].fill_(variant.draw.coin() ? NAN : INFINITY);
    const SamplingCuts cuts{static_cast<float>(variant.draw.between(0, 1)), 3, 0.9, 0};
    EXPECT_FALSE(
        sample_many(variant.kernels, logits, cuts, 1, 40).log_probs.isfinite().item<bool>());
  });
}

}  // namespace
}  // namespace weft
