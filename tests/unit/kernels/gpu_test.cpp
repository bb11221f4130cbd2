// What is peculiar to the GPU's kernels. tuned_test.cpp holds them against the reference.

#include <ATen/ops/zeros.h>

#include "host/host_gpu.h"
#include "kernels/tensors.h"
#include "weft/kernels/cuda/cuda_kernels.h"
#include "weft/kernels/cuda/cudnn_attention.h"
#include "weft/kernels/cuda/fused/launch.h"
#include "weft/kernels/cuda/sequences.h"
#include "weft/kernels/cuda/varlen.h"
#include "weft/kernels/reference/blockwise.h"

namespace weft {
namespace {

/// The queries of one rank of a ring, on the keys of another.
AttentionMask ring_mask(Draw& draw) {
  // Many short examples take several calls.
  const bool is_crowded = draw.between(0, 9) == 0;
  std::vector<int64_t> lengths(is_crowded ? 70 : draw.between(1, 5));
  for (int64_t& length : lengths)
    length = is_crowded ? draw.between(1, 5) : draw.one_of({1, 2, 5, 14, 37});
  const TokenPositions all = places_of(lengths);
  const int64_t ranks = draw.between(1, 4);
  const auto shard = [&] {
    const int64_t first = draw.between(0, ranks - 1);
    return TokenPositions{all.segments.slice(1, first, {}, ranks),
                          all.positions.slice(1, first, {}, ranks)};
  };
  AttentionMask mask{shard(), shard(), 0.4};
  if (draw.coin()) mask.window = draw.one_of({1, 2, 7, 20});
  return mask;
}

Heads heads_for(const AttentionMask& mask, Draw& draw, DType type) {
  const int64_t keys = mask.keys.segments.size(1);
  return {draw.normal({1, mask.queries.segments.size(1), 4, 12}, type),
          draw.normal({1, keys, 2, 12}, type), draw.normal({1, keys, 2, 12}, type)};
}

/// [queries, keys], by the rule of `AttentionMask`.
Tensor seen_by_rule(const AttentionMask& mask) {
  const Tensor behind = mask.queries.positions.t().sub(mask.keys.positions);
  return mask.queries.segments.t()
      .eq(mask.keys.segments)
      .logical_and(behind.ge(0))
      .logical_and(behind.lt(mask.window.value_or(1000)));
}

TEST(Sequences, SeeWhatTheMaskSees) {
  Draw draw(1);
  int formless = 0;
  for (int round = 0; round < 400; ++round) {
    const AttentionMask mask = ring_mask(draw);
    const std::optional<Sequences> sequences = as_sequences(mask);
    if (!sequences) {
      ++formless;
      continue;
    }
    const Tensor expected = seen_by_rule(mask);
    const Tensor seen = at::zeros(expected.sizes(), at::kBool);
    for (const auto& [queries, keys] : sequences->list) {
      for (int64_t query = queries.begin; query < queries.end; ++query) {
        const int64_t end = keys.end - (queries.end - 1 - query);
        seen[query]
            .slice(0, std::max(keys.begin, end - sequences->window.value_or(end)), end)
            .fill_(true);
      }
    }
    EXPECT_TRUE(seen.equal(expected)) << "round " << round;
  }
  EXPECT_EQ(formless, 0) << "a ring must not need the blockwise path";
}

void expect_as_the_reference(
    const AttentionResult& actual, const Heads& heads, const AttentionMask& mask, double tolerance,
    const std::function<void(const AttentionResult&, const Heads&)>& backward) {
  const AttentionResult expected = reference.attention(heads, mask);
  EXPECT_TRUE(agrees(actual.output, expected.output));
  EXPECT_TRUE(agrees(actual.log_sum_exp, expected.log_sum_exp, 0, 1));
  const Heads found{heads.q.clone(), heads.k.clone(), heads.v.clone()};
  const Heads wanted{heads.q.clone(), heads.k.clone(), heads.v.clone()};
  backward(expected, found);
  reference.attention_backward(heads.q, heads, mask, expected, wanted);
  for (const auto part : {&Heads::q, &Heads::k, &Heads::v})
    EXPECT_TRUE(agrees(found.*part, wanted.*part, tolerance, 1));
}

TEST(GpuKernels, AttendInARing) {
  HostGpu gpu;
  const CudaKernels kernels(gpu);
  Draw draw(2);
  for (int round = 0; round < 150; ++round) {
    SCOPED_TRACE(round);
    const AttentionMask mask = ring_mask(draw);
    const Heads heads = heads_for(mask, draw, round % 2 == 0 ? at::kFloat : at::kBFloat16);
    expect_as_the_reference(kernels.attention(heads, mask), heads, mask,
                            round % 2 == 0 ? 0 : kernels.roundings() * tolerance_for(at::kBFloat16),
                            [&](const AttentionResult& attended, const Heads& into) {
                              kernels.attention_backward(heads.q, heads, mask, attended, into);
                            });
  }
}

TEST(GpuKernels, TakeCudnnOnlyForSequencesOfOneSuitableLength) {
  Draw draw(4);
  const auto takes = [&](const std::vector<int64_t>& lengths, int capability = 90,
                         DType type = at::kBFloat16, int64_t head_dim = 16,
                         std::optional<int64_t> window = {}) {
    const AttentionMask mask{places_of(lengths), places_of(lengths), 1, window};
    const Tensor q = draw.normal({1, mask.keys.segments.size(1), 1, head_dim}, type);
    return CudnnAttention::plan(HostGpu({.capability = capability}), {q, q, q}, *as_sequences(mask),
                                1)
        .has_value();
  };
  EXPECT_TRUE(takes({128}));
  EXPECT_TRUE(takes({256, 256, 256}));
  EXPECT_TRUE(takes({128, 128}, 90, at::kBFloat16, 16, 128));
  EXPECT_FALSE(takes({128, 128}, 90, at::kBFloat16, 16, 127));
  EXPECT_FALSE(takes({128, 256}));
  EXPECT_FALSE(takes({128, 127, 1}));
  EXPECT_FALSE(takes({192, 192}));
  EXPECT_FALSE(takes({128}, 80));
  EXPECT_FALSE(takes({128}, 90, at::kFloat));
  EXPECT_FALSE(takes({128}, 90, at::kBFloat16, 12));
}

TEST(GpuKernels, CudnnsAttentionIsTheReferenceOnSeveralRowsAndInARing) {
  HostGpu gpu;
  const CudaKernels kernels(gpu);
  Draw draw(5);
  for (int round = 0; round < 12; ++round) {
    SCOPED_TRACE(round);
    const int64_t rows = draw.between(1, 2);
    const int64_t ranks = draw.between(1, 2);
    const TokenPositions all = places_of(std::vector<int64_t>(draw.between(1, 3), 128 * ranks));
    const auto shard = [&](int64_t first) {
      return TokenPositions{all.segments.slice(1, first, {}, ranks).repeat({rows, 1}),
                            all.positions.slice(1, first, {}, ranks).repeat({rows, 1})};
    };
    const AttentionMask mask{shard(ranks - 1), shard(draw.between(0, ranks - 1)), 0.4};
    const int64_t kv_heads = draw.one_of({1, 2, 4});
    const Tensors parts =
        draw.normal({rows, mask.keys.segments.size(1), 4 + 2 * kv_heads, 16}, at::kBFloat16)
            .split_with_sizes({4, kv_heads, kv_heads}, 2);
    const Heads heads{parts[0], parts[1], parts[2]};
    ASSERT_TRUE(CudnnAttention::plan(gpu, heads, *as_sequences(mask), 1));
    expect_as_the_reference(kernels.attention(heads, mask), heads, mask,
                            kernels.roundings() * tolerance_for(at::kBFloat16),
                            [&](const AttentionResult& attended, const Heads& into) {
                              kernels.attention_backward(heads.q, heads, mask, attended, into);
                            });
  }
}

TEST(BlockwiseAttention, IsTheReferenceWithAnyBlock) {
  Draw draw(3);
  for (int round = 0; round < 40; ++round) {
    SCOPED_TRACE(round);
    AttentionMask mask = ring_mask(draw);
    mask.soft_cap = 2;
    mask.key_bias = draw.normal({1, 4, mask.keys.segments.size(1)});
    const Heads heads = heads_for(mask, draw, at::kFloat);
    const AttentionBlock block{draw.between(3, 20), draw.between(3, 20)};
    expect_as_the_reference(blockwise_attention(heads, mask, block), heads, mask, 0,
                            [&](const AttentionResult& attended, const Heads& into) {
                              blockwise_attention_backward(heads.q, heads, mask, attended, into,
                                                           block);
                            });
  }
}

TEST(GpuKernels, TakeFlashAttentionOnlyWhereItRuns) {
  const auto is_flash = [](int capability, DType type, int64_t head_dim) {
    return varlen_kernel_for({.capability = capability}, type, head_dim) == VarlenKernel::flash;
  };
  EXPECT_TRUE(is_flash(80, at::kBFloat16, 256));
  EXPECT_TRUE(is_flash(86, at::kBFloat16, 100));
  EXPECT_TRUE(is_flash(90, at::kBFloat16, 200));
  EXPECT_FALSE(is_flash(89, at::kBFloat16, 200));
  EXPECT_FALSE(is_flash(90, at::kBFloat16, 264));
  EXPECT_FALSE(is_flash(90, at::kFloat, 64));
  EXPECT_FALSE(is_flash(75, at::kBFloat16, 64));
}

/// Loses the last block of one kind of program.
template <typename Broken>
class LossyGpu final : public HostGpu {
  void run(const fused::Launch& launch) override {
    fused::Launch own = launch;
    if (std::holds_alternative<Broken>(own.op)) --own.blocks;
    HostGpu::run(own);
  }
};

std::set<Operation> faulty_with(Gpu& gpu, const std::set<Operation>& replaced = {}) {
  std::set<Operation> faulty;
  for (const KernelCheck& check :
       check_against_reference(CudaKernels(gpu, replaced), at::kBFloat16)) {
    if (!check.passed()) faulty.insert(check.operation);
  }
  return faulty;
}

TEST(GpuKernels, TheStartUpCheckFindsTheOneThatIsWrong) {
  LossyGpu<fused::AdamW> of_updates;
  EXPECT_EQ(faulty_with(of_updates), std::set{Operation::adamw});
  LossyGpu<fused::NormWeightGradient> of_norms;
  EXPECT_EQ(faulty_with(of_norms), std::set{Operation::norm});
  EXPECT_TRUE(faulty_with(of_norms, {Operation::norm}).empty());
}

TEST(Cards, AreKnownByWholeWordsOfTheirNames) {
  const auto key_of = [](const char* name) {
    const GpuModel* model = model_of({name});
    return model != nullptr ? model->key : "";
  };
  EXPECT_EQ(key_of("NVIDIA H100 80GB HBM3"), "h100");
  EXPECT_EQ(key_of("NVIDIA H100 PCIe"), "h100-pcie");
  EXPECT_EQ(key_of("NVIDIA A100-SXM4-40GB"), "a100");
  EXPECT_EQ(key_of("NVIDIA A10G"), "a10g");
  EXPECT_EQ(key_of("NVIDIA L40S"), "l40s");
  EXPECT_EQ(key_of("Tesla T4"), "t4");
  EXPECT_EQ(key_of("NVIDIA RTX A4000"), "");
  EXPECT_EQ(key_of("NVIDIA GeForce RTX 4090 Laptop GPU"), "");
  EXPECT_EQ(key_of("NVIDIA A100-SXM4-80GB MIG 1g.10gb"), "");
}

}  // namespace
}  // namespace weft
