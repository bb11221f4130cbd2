// What one rank receives in a pass, seen through a link that goes nowhere.

#include <gmock/gmock.h>

#include "weft/model/config_reader.h"
#include "weft/passes/passes.h"
#include "weft/passes/weight_prefetcher.h"

namespace weft {
namespace {

using testing::Contains;
using testing::Each;
using testing::SizeIs;

constexpr int64_t layers = 5;
constexpr int64_t hidden = 64;
constexpr int64_t kv_width = 32;
constexpr int64_t mlp_width = 128;
constexpr int64_t tokens = 90;
constexpr int64_t block_matrices = hidden * (2 * hidden + 2 * kv_width + 3 * mlp_width);
constexpr int64_t block_norms = 2 * hidden;

// The bytes of half a block.
constexpr int64_t as_weights = (2 * block_matrices + 4 * block_norms) / 2;
constexpr int64_t as_gradients = 4 * (block_matrices + block_norms) / 2;

struct CountingLink final : Communicator {
  Pending<void> exchange(const Messages& /*outgoing*/, const Messages& incoming) override {
    arrivals.push_back(0);
    for (const Message& message : incoming) arrivals.back() += message.tensor.zero_().nbytes();
    ++under_way;
    return [this] { --under_way; };
  }

  std::vector<int64_t> arrivals;  ///< the bytes of each collective
  int under_way = 0;
};

/// The first rank of a mesh, with a small Llama in bfloat16.
struct Rank {
  explicit Rank(const std::array<int, 4>& sizes)
      : mesh({MeshShape(sizes)}, &weights, &activations),
        decoder(read_architecture({{{"model_type", "llama"},
                                    {"vocab_size", 10},
                                    {"hidden_size", hidden},
                                    {"intermediate_size", mlp_width},
                                    {"num_hidden_layers", layers},
                                    {"num_attention_heads", 4},
                                    {"num_key_value_heads", 2}},
                                   "config"}),
                mesh, reference_kernels(), {{at::kBFloat16}, {.trains = true}}) {
    decoder.initialize(0);
  }

  void pass(bool is_last) {
    const std::vector<int32_t> ids(tokens, 1);
    const ExampleView example{ids, ids};
    const Batch batch = make_batch({&example, 1}, {0, mesh.size(Axis::sp)});
    forward_backward_pass(decoder, batch, batch.targets.to(at::kFloat), {}, is_last);
    EXPECT_EQ(weights.under_way + activations.under_way, 0);
  }

  CountingLink weights;
  CountingLink activations;
  Mesh mesh;
  Decoder decoder;
};

TEST(Traffic, FsdpTakesOneCollectiveForEachBlockAndDirection) {
  Rank rank({1, 2, 1, 1});
  rank.pass(true);
  EXPECT_THAT(rank.weights.arrivals, Contains(as_weights).Times(2 * layers));
  EXPECT_THAT(rank.weights.arrivals, Contains(as_gradients).Times(layers));
  EXPECT_THAT(rank.weights.arrivals, SizeIs(3 * layers + 4));  // the embedding and the head
}

TEST(Traffic, TheNextWeightsAndTheLastGradientsTravelWhileABlockRuns) {
  Rank rank({1, 2, 1, 1});
  const std::vector<WeightGroup>& groups = rank.decoder.table().block_groups;
  WeightPrefetcher prefetcher(rank.decoder, groups);
  prefetcher.advance();
  EXPECT_EQ(rank.weights.under_way, 1);
  prefetcher.open_gradients(groups[0]);
  prefetcher.reduce_gradients(groups[0], true);
  prefetcher.advance();
  EXPECT_EQ(rank.weights.under_way, 2);
}

TEST(Traffic, DpCarriesWeightsAndGradientsOnceAnUpdate) {
  Rank rank({2, 1, 1, 1});
  for (const bool is_last : {false, false, true}) rank.pass(is_last);
  EXPECT_THAT(rank.weights.arrivals, Contains(as_weights).Times(layers));
  EXPECT_THAT(rank.weights.arrivals, Contains(as_gradients).Times(layers));
}

TEST(Traffic, TpMovesNoWeightThatItsRanksDivide) {
  Rank rank({1, 1, 2, 1});
  rank.pass(true);
  EXPECT_THAT(rank.weights.arrivals, Each(testing::Le(4 * block_norms)));
}

TEST(Traffic, TheRingBringsOneRanksKeysAtATime) {
  Rank rank({1, 1, 1, 3});
  rank.pass(true);
  constexpr int64_t block = tokens / 3 * 2 * kv_width;
  EXPECT_THAT(rank.activations.arrivals, Contains(2 * block).Times(4 * layers));
  EXPECT_THAT(rank.activations.arrivals, Contains(4 * block).Times(3 * layers));
  EXPECT_THAT(rank.activations.arrivals, SizeIs(7 * layers));
}

}  // namespace
}  // namespace weft
