// What the CPU kernels promise beyond agreeing with the reference on ordinary numbers.

#include <cstring>
#include <limits>
#include <set>
#include <sys/resource.h>
#include <thread>

#include "kernels/variants.h"
#include "weft/base/host.h"
#include "weft/kernels/cpu/arena.h"
#include "weft/kernels/cpu/attention_plan.h"
#include "weft/kernels/device.h"

namespace weft {
namespace {

using testing::HasSubstr;

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
constexpr float infinity = std::numeric_limits<float>::infinity();

bool all_finite(const Tensor& x) { return x.isfinite().all().item<bool>(); }

auto fails_with(const char* text) {
  return testing::ThrowsMessage<std::runtime_error>(HasSubstr(text));
}

/// A head whose every token has these logits.
HeadInput head_with(const Tensor& logits, const std::vector<int64_t>& targets, DType type) {
  return {logits.new_ones({std::ssize(targets), 1}).to(type), logits.unsqueeze(1).to(type),
          tensor_of(targets), 64};
}

TEST(CpuKernels, ASkippedUpdateOnlyClearsTheGradient) {
  for (const Kernels* kernels : {&cpu_kernels(), &reference_kernels()}) {
    const AdamState state{tensor_of<float>({1, 2}), tensor_of<float>({infinity, 1}),
                          tensor_of<float>({3, 4}), tensor_of<float>({5, 6})};
    const auto scalar = [](float value) { return tensor_of<float>({value}).squeeze(); };
    kernels->adamw(state, {scalar(1), scalar(1), scalar(not_a_number), 0.9, 0.99, 1e-8, 0.1});
    EXPECT_TRUE(state.weight.equal(tensor_of<float>({1, 2})));
    EXPECT_TRUE(state.gradient.equal(tensor_of<float>({0, 0})));
    EXPECT_TRUE(state.mean.equal(tensor_of<float>({3, 4})));
    EXPECT_TRUE(state.variance.equal(tensor_of<float>({5, 6})));
  }
}

TEST(CpuKernels, NoPaddedLaneCountsInTheLoss) {
  for_each_variant(1, [](Variant& variant) {
    const HeadInput head = head_with(tensor_of<float>({-100, -100, -100}), {1}, variant.type);
    EXPECT_NEAR(variant.kernels.score_targets(head).log_probs.item<double>(), -std::log(3), 1e-6);
  });
}

TEST(CpuKernels, ASoftCapReachesTheLossAndNoPaddedLaneCounts) {
  for_each_variant(1, [](Variant& variant) {
    for (const Kernels* kernels : {&variant.kernels, &reference_kernels()}) {
      const auto expect_loss = [&](const std::vector<float>& logits, double cap, double loss) {
        HeadInput head = head_with(tensor_of(logits), {1}, variant.type);
        head.soft_cap = cap;
        const TokenScores fused = kernels->cross_entropy(head, tensor_of<float>({1}), {}).scores;
        EXPECT_NEAR(fused.losses.item<double>(), loss, 1e-6);
        EXPECT_NEAR(kernels->score_targets(head).losses.item<double>(), loss, 1e-6);
      };
      expect_loss({10, 0}, 2, 2.126768);
      expect_loss({-100, -100, -100}, 1, std::log(3));
    }
  });
}

TEST(CpuKernels, ASoftCapIsAccurateToTheLastPlacesAtAnySize) {
  // A query that sees one key has that key's score as its log-sum-exp.
  std::vector<float> values{0, infinity, -infinity};
  for (int step = -3000; step < 700; ++step) {
    values.push_back(std::exp2(step / 100.F) * (step % 2 == 0 ? 1 : -1));
  }
  const Tensor q = tensor_of(values).view({1, -1, 1, 1});
  const Tensor ones = q.new_ones(q.sizes());
  const TokenPositions places = places_of({q.size(1)});
  for_each_variant(1, [&](Variant& variant) {
    const AttentionResult attended =
        variant.kernels.attention({q, ones, ones}, {places, places, 1, 1, 1});
    EXPECT_TRUE(attended.log_sum_exp.flatten()
                    .to(at::kDouble)
                    .allclose(q.flatten().to(at::kDouble).tanh(), 0x1p-22, 0));
  });
}

TEST(CpuKernels, ASoftCapDoesNotHideANaN) {
  for_each_variant(1, [](Variant& variant) {
    HeadInput head = head_with(tensor_of<float>({1, not_a_number, 2}), {0}, variant.type);
    head.soft_cap = 30;
    EXPECT_FALSE(all_finite(variant.kernels.score_targets(head).losses));
  });
}

TEST(CpuKernels, OnlyTheFirstOfTheLargestLogitsIsCorrect) {
  for_each_variant(1, [](Variant& variant) {
    const Tensor logits = variant.draw.normal({3000});
    logits.index_fill_(0, tensor_of<int64_t>({1200, 1201, 2900}), 9);
    const HeadInput head = head_with(logits, {1200, 1201, 2900, 0, no_target}, variant.type);
    EXPECT_TRUE(
        variant.kernels.score_targets(head).correct.equal(tensor_of<float>({1, 0, 0, 0, 0})));
  });
}

TEST(CpuKernels, AWindowOfTwoHoldsATokenAndTheOneBefore) {
  const Tensor values = tensor_of<float>({1, 2, 4, 8, 16}).view({1, 5, 1, 1});
  const Heads heads{values.mul(0), values, values};
  const AttentionMask mask{places_of({5}), places_of({5}), 1, 2};
  for (const Kernels* kernels : {&cpu_kernels(), &reference_kernels()}) {
    EXPECT_TRUE(agrees(kernels->attention(heads, mask).output.flatten(),
                       tensor_of<float>({1, 1.5, 3, 6, 12})));
  }
}

TEST(CpuKernels, NumbersThatAreNotFiniteSpread) {
  for_each_variant(1, [](Variant& variant) {
    auto& [kernels, type, draw] = variant;
    for (const float poison : {not_a_number, infinity}) {
      const Tensor clean = draw.normal({20, 18}, type).abs();
      const Tensor x = clean.clone();
      x[3][17].fill_(poison);
      const Tensor wide = x.to(at::kFloat);
      EXPECT_FALSE(all_finite(kernels.linear(x, clean, {})));
      EXPECT_FALSE(all_finite(kernels.linear(clean[0], x, {})));
      EXPECT_FALSE(all_finite(kernels.add_norm(wide, {}, {.weight = wide[0]}, type).output));
      EXPECT_FALSE(all_finite(kernels.sum_of_squares(wide)));
      for (const Activation kind :
           {Activation::silu, Activation::gelu, Activation::gelu_tanh, Activation::relu}) {
        EXPECT_FALSE(all_finite(kernels.activate(x, kind, /*gated=*/false)));
      }
      const Tensor targets = tensor_of(std::vector<int64_t>(20));
      EXPECT_FALSE(all_finite(kernels.score_targets({clean, x, targets, 8}).log_probs));

      const Tensor q = clean.view({1, 20, 1, 18});
      const TokenPositions places = places_of({10, 10});
      const Tensor output = kernels.attention({q, x.view_as(q), q}, {places, places}).output[0];
      EXPECT_FALSE(all_finite(output[9]));
      EXPECT_TRUE(all_finite(output.slice(0, 10))) << "it must stay inside its example";
    }
  });
}

TEST(CpuKernels, SumOfSquaresDoesNotOverflowFloat32) {
  const Tensor x = tensor_of<float>({0x3p100F, 0x4p100F});
  EXPECT_EQ(cpu_kernels().sum_of_squares(x).item<double>(), 25 * 0x1p200);
  EXPECT_EQ(reference_kernels().sum_of_squares(x).item<double>(), 25 * 0x1p200);
}

TEST(CpuKernels, SumsOverThreadsRepeatBitForBit) {
  for_each_variant(1, [](Variant& variant) {
    auto& [kernels, type, draw] = variant;
    const Tensor x = draw.normal({1, 200, 1, 16}, type);
    const AttentionMask mask{places_of({200}), places_of({200})};
    const HeadInput head{x.view({200, 16}), draw.normal({700, 16}, type), draw.targets(200, 700),
                         200};
    const Tensor token_weights = draw.normal({200});
    const auto run = [&] {
      const Heads gradient{x.clone(), x.clone(), x.clone()};
      kernels.attention_backward(x, {x, x, x}, mask, kernels.attention({x, x, x}, mask), gradient);
      const Tensor weight = token_weights.new_zeros({700, 16});
      return Tensors{gradient.k, kernels.cross_entropy(head, token_weights, weight).hidden, weight};
    };
    EXPECT_TRUE(std::ranges::equal(run(), run(), &Tensor::equal));
  });
}

TEST(CpuKernels, OneLongExampleWithOneHeadKeepsAllThreadsEquallyBusy) {
  const int before = at::get_num_threads();
  at::set_num_threads(5);
  const AttentionPlan plan = plan_attention({places_of({8192}), places_of({8192})}, 1, 1);
  at::set_num_threads(before);

  ASSERT_EQ(plan.threads.size(), 5);
  for (const auto& shares : plan.threads) {
    double scores = 0;
    for (const QueryTile& tile : shares.at(0).tiles)
      scores += tile.columns.size() * tile.keys.size();
    EXPECT_NEAR(scores / (8192. * 8192 / 2), 0.2, 0.02);
  }
}

// Both passes score a tile's columns against its keys, and pack a share's keys, and no others.
TEST(CpuKernels, AWindowSkipsTheKeysThatItHides) {
  constexpr int64_t length = 16384;
  constexpr int64_t window = 256;
  const TokenPositions all = places_of({length});
  const TokenPositions last{all.segments.slice(1, -1), all.positions.slice(1, -1)};
  for (const TokenPositions& queries : {all, last}) {
    const AttentionPlan plan = plan_attention({queries, all, 1, window}, 4, 1);
    int64_t scored = 0;
    int64_t packed = 0;
    for (const auto& shares : plan.threads) {
      for (const AttentionShare& share : shares) {
        packed += share.keys.size();
        for (const QueryTile& tile : share.tiles) scored += tile.columns.size() * tile.keys.size();
      }
    }
    const int64_t count = queries.positions.size(1);
    EXPECT_NEAR(scored / (4. * count * window), 1, 0.07);
    EXPECT_LE(packed, count + std::ssize(plan.threads) * (window - 1));
  }
}

TEST(CpuKernels, EachExpertGetsTheTokensThatChoseItInOrder) {
  Draw draw(1);
  for (const int64_t tokens : {0, 1, 2, 300}) {
    const Tensor chosen = draw.normal({tokens, 7}).gt(0.5);
    chosen.select(1, 2).fill_(false);
    chosen.select(1, 6).fill_(true);
    const Tensors exact = cpu_kernels().tokens_of_experts(chosen);
    const Tensors fixed = reference_kernels().tokens_of_experts(chosen);
    ASSERT_EQ(exact.size(), 7);
    ASSERT_EQ(fixed.size(), 7);
    for (int64_t expert = 0; expert < 7; ++expert) {
      std::vector<int64_t> all;
      std::vector<int64_t> choosers;
      for (int64_t token = 0; token < tokens; ++token) {
        all.push_back(token);
        if (chosen.accessor<bool, 2>()[token][expert]) choosers.push_back(token);
      }
      EXPECT_TRUE(exact[expert].equal(tensor_of(choosers)));
      EXPECT_TRUE(fixed[expert].equal(tensor_of(all)));
    }
  }
}

TEST(CpuKernels, AnOptionOutOfRangeIsAnError) {
  const Tensor q = Draw(1).normal({1, 4, 1, 6});
  const TokenPositions places = places_of({4});
  for (const Kernels* kernels : {&cpu_kernels(), &reference_kernels()}) {
    const auto attend = [&](const AttentionMask& mask) { kernels->attention({q, q, q}, mask); };
    EXPECT_THAT([&] { attend({places, places, 1, 0}); }, fails_with("window is 0"));
    EXPECT_THAT([&] { attend({places, places, 1, {}, 0}); }, fails_with("soft cap is 0"));
    HeadInput head = head_with(q.flatten(), {6}, at::kFloat);
    head.terms.label_smoothing = 0.1;
    head.join = std::identity();
    EXPECT_THAT([&] { kernels->score_targets(head); }, fails_with("needs the full size"));
  }
  EXPECT_THAT([&] { cpu_kernels().attention({q, q, q}, {places, places, 1, {}, {}, q[0]}); },
              fails_with("key bias has shape [4, 1, 6]; expected [1, 1, 4]"));
}

TEST(CpuKernels, MisuseIsAnError) {
  const Kernels& kernels = cpu_kernels();
  const Tensor x = Draw(1).normal({4, 6});
  EXPECT_THAT([&] { kernels.linear(x, x.t(), {}); }, fails_with("shape [4, 6]; expected [4, 4]"));
  EXPECT_THAT([&] { kernels.linear(x, x.to(at::kHalf), {}); }, fails_with("type Half"));
  EXPECT_THAT([&] { kernels.activate(x.to(at::kHalf), {}, false); }, fails_with("type Half"));
  EXPECT_THAT([&] { kernels.activate(x.t(), {}, false); }, fails_with("a contiguous tensor"));
  EXPECT_THAT([&] { kernels.add_norm(x, {}, {}, at::kFloat); }, fails_with("weight is undefined"));
  EXPECT_THAT([&] { kernels.score_targets(head_with(x[0], {6}, at::kFloat)); },
              fails_with("target 6 is outside the vocabulary of 6"));

  const Tensor q = x.view({1, 4, 1, 6});
  const auto attend = [&](const std::vector<int64_t>& ids, const std::vector<int64_t>& positions) {
    const TokenPositions places{tensor_of(ids).unsqueeze(0), tensor_of(positions).unsqueeze(0)};
    kernels.attention({q, q, q}, {places, places});
  };
  EXPECT_THAT([&] { attend({0, 1, 1, 0}, {0, 0, 1, 1}); }, fails_with("must be contiguous"));
  EXPECT_THAT([&] { attend({0, 0, 0, 0}, {0, 1, 0, 1}); }, fails_with("must increase"));
}

TEST(Arena, TakesTheSmallestBlockThatFitsAndJoinsNeighbours) {
  Arena arena(1 << 24);
  std::vector<void*> blocks;
  for (const size_t bytes : {4096, 64, 1024, 64}) blocks.push_back(arena.allocate(bytes));
  arena.release(blocks[0]);
  arena.release(blocks[2]);
  EXPECT_EQ(arena.allocate(1000), blocks[2]);
  arena.release(blocks[2]);
  arena.release(blocks[1]);
  EXPECT_EQ(arena.allocate(4096 + 64 + 1024), blocks[0]);
  EXPECT_FALSE(arena.release(&blocks));
  EXPECT_THROW(arena.allocate(size_t{1} << 60), std::bad_alloc);
}

TEST(Arena, GivesFreePagesBackOnlyPastItsLimit) {
  constexpr size_t size = 16 << 20;
  const auto resident_after_a_gap = [](size_t limit) {
    Arena arena(1 << 28);
    arena.limit(limit, {});
    const auto filled = [&](size_t bytes) { return std::memset(arena.allocate(bytes), 1, bytes); };
    const int64_t before = resident_memory_bytes();
    void* gap = filled(2 * size);
    const auto* kept = static_cast<char*>(filled(size));
    arena.release(gap);
    filled(3 * size);
    EXPECT_EQ(std::string_view(kept, size).find_first_not_of('\1'), std::string_view::npos);
    return static_cast<double>(resident_memory_bytes() - before) / size;
  };
  EXPECT_NEAR(resident_after_a_gap(8 * size), 6, 0.4);
  EXPECT_NEAR(resident_after_a_gap(5 * size), 5, 0.4);
  EXPECT_NEAR(resident_after_a_gap(0), 4, 0.4);
}

TEST(Arena, ThrowsBeforeTheSystemWouldKill) {
  Arena arena(1 << 30);
  arena.limit(SIZE_MAX, [] { return 200 << 20; });
  void* block = arena.allocate(100 << 20);
  EXPECT_THROW(arena.allocate(190 << 20), std::bad_alloc);
  arena.release(block);
  EXPECT_EQ(arena.allocate(190 << 20), block);
}

TEST(Arena, GivesItsFreePagesBackBeforeItThrows) {
  Arena arena(1 << 30);
  const int64_t most = resident_memory_bytes() + (200 << 20);
  arena.limit(SIZE_MAX, [&] { return most - resident_memory_bytes(); });
  void* gap = std::memset(arena.allocate(80 << 20), 1, 80 << 20);
  arena.allocate(1 << 20);
  arena.release(gap);
  EXPECT_NO_THROW(arena.allocate(100 << 20));
}

TEST(Arena, BlocksNeverOverlapAcrossThreadsAndChunks) {
  Arena arena(1 << 16);
  const auto churn = [&](int thread) {
    Draw draw(thread);
    std::vector<std::string_view> live(16);
    for (int round = 0; round < 1000; ++round) {
      const int64_t slot = draw.between(0, 15);
      const char mark = static_cast<char>(16 * thread + slot);
      EXPECT_EQ(live[slot], std::string(live[slot].size(), mark));
      arena.release(const_cast<char*>(live[slot].data()));
      const size_t bytes = draw.between(1, 100'000);
      char* block = static_cast<char*>(arena.allocate(bytes));
      EXPECT_EQ(reinterpret_cast<uintptr_t>(block) % Arena::alignment, 0);
      std::memset(block, mark, bytes);
      live[slot] = {block, bytes};
    }
  };
  const std::jthread other(churn, 1);
  churn(2);
}

TEST(Arena, ARepeatedStepTouchesNoNewPages) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the arena is off under AddressSanitizer";
#endif
  prepare_cpu(at::get_num_threads());
  const auto faults_of_a_step = [] {
    rusage before{};
    rusage after{};
    getrusage(RUSAGE_SELF, &before);
    float_scalar(0).new_ones({20 << 20}).add(1);
    getrusage(RUSAGE_SELF, &after);
    return after.ru_minflt - before.ru_minflt;
  };
  faults_of_a_step();
  EXPECT_LT(faults_of_a_step(), 40);  // Even on huge pages, 160 MB afresh would take 80.
}

}  // namespace
}  // namespace weft
