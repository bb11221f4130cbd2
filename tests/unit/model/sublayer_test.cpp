// A sublayer in plain ATen, which no other code knows of, trains, is recomputed and generates.

#include <cmath>
#include <numeric>

#include <gmock/gmock.h>

#include "weft/generate/model_runner.h"
#include "weft/model/config_reader.h"
#include "weft/model/layers/self_attention.h"
#include "weft/passes/passes.h"

namespace weft {
namespace {

/// out(tanh(in(x) × gain)), where the gain is summed from a tensor of three dimensions
class TanhLayer final : public Sublayer {
 public:
  void declare(WeightBuilder& weights) const override {
    weights.column_parallel({"toy.in"}, {{width}}, /*has_bias=*/false);
    weights.tensor("toy.gain", {width}, {1, 2}, 0.35);
    weights.row_parallel("toy.out", {width}, /*has_bias=*/false);
  }

  Tensor forward(const LinearInput& input, const ForwardContext& context) const override {
    const Tensor x = context.column_parallel(input, "toy.in");
    const Tensor y = x.mul(context.weight("toy.gain").sum({1, 2})).tanh().to(x.scalar_type());
    return context.row_parallel(LinearInput::saved(y), "toy.out");
  }

  SublayerCost cost(const CostContext& /*context*/) const override { return {}; }
  double scratch_bytes(const CostContext& /*context*/, double /*tokens*/) const override {
    return 0;
  }
  bool supports(Axis axis) const override { return axis != Axis::sp; }

 private:
  static constexpr int64_t width = 5;
};

Architecture tiny_llama() {
  const Json config{{"model_type", "llama"},    {"vocab_size", 23},
                    {"hidden_size", 12},        {"intermediate_size", 9},
                    {"num_hidden_layers", 2},   {"num_attention_heads", 3},
                    {"num_key_value_heads", 1}, {"initializer_range", 0.3}};
  return read_architecture({config, "config"});
}

Architecture model_with_toy_layers() {
  Architecture model = tiny_llama();
  for (Block& block : model.blocks) block.push_back({"toy_norm", std::make_shared<TanhLayer>()});
  return model;
}

class ToyModel : public testing::Test {
 protected:
  ToyModel() {
    decoder.initialize(0);
    std::iota(ids.begin(), ids.end(), 0);
  }

  Batch batch() const {
    const ExampleView example{ids, ids};
    return make_batch({&example, 1}, {});
  }

  double loss() { return forward_pass(decoder, batch(), {}).losses.sum().item<double>(); }

  Parameter parameter(const std::string& name) const {
    const std::vector<Parameter> all = decoder.parameters();
    return *std::ranges::find(all, name, [](const Parameter& each) { return each.stored.name; });
  }

  void expect_finite_differences(const PassOptions& options) {
    const Batch all = batch();
    forward_backward_pass(decoder, all, all.targets.new_ones(all.targets.sizes(), at::kFloat),
                          options, /*is_last=*/true);
    constexpr double step = 1e-2;
    for (const char* name : {"model.layers.0.toy.gain", "model.layers.1.toy.in.weight"}) {
      const Tensor value = parameter(name).value.view(-1)[2];
      value.add_(step);
      const double above = loss();
      value.sub_(2 * step);
      const double slope = (above - loss()) / (2 * step);
      value.add_(step);
      ASSERT_GT(std::abs(slope), 0.02) << name;
      EXPECT_NEAR(parameter(name).gradient.view(-1)[2].item<double>(), slope, 2e-3) << name;
    }
  }

  std::vector<int32_t> ids = std::vector<int32_t>(11);
  Decoder decoder{model_with_toy_layers(), Mesh(), cpu_kernels(), {{at::kFloat}, {.trains = true}}};
};

TEST_F(ToyModel, AutogradFillsTheWeightsGradients) { expect_finite_differences({}); }

TEST_F(ToyModel, RecomputationAddsEachGradientOnce) {
  expect_finite_differences({.recomputed_blocks = 2});
}

TEST_F(ToyModel, GeneratesTokenByTokenWhatTrainingScores) {
  const Tensor expected = forward_pass(decoder, batch(), {}).log_probs;
  PagedCache cache(decoder, /*pages=*/1, /*states=*/1);
  ModelRunner runner(decoder, cache);
  CacheEntry entry;
  cache.reserve(entry, std::ssize(ids));
  for (int64_t index = 0; index + 1 < std::ssize(ids); ++index) {
    const Chunk token{{&ids[index], 1}, index, index + 1, &entry};
    const Tensor log_probs = runner.decode({&token, 1})[0].log_softmax(0);
    EXPECT_NEAR(log_probs[ids[index + 1]].item<double>(), expected[index].item<double>(), 1e-4);
  }
}

TEST(Sublayers, DeclareTheirWeightsLoraAndAxes) {
  Architecture model = model_with_toy_layers();
  EXPECT_EQ(WeightTable(model).parameter_count() - WeightTable(tiny_llama()).parameter_count(),
            2 * (12 + 5 * 12 + 5 * 2 + 12 * 5));
  EXPECT_FALSE(model.supports(Axis::sp));
  EXPECT_TRUE(model.supports(Axis::tp));
  model.adapter.modules["model.layers.1.toy.out"] = {.rank = 2, .scale = 1};
  const std::vector<StoredTensor> saved = saved_tensors(model);
  ASSERT_EQ(saved.size(), 2);
  EXPECT_EQ(saved[0].shape, (Shape{2, 5}));
  EXPECT_EQ(saved[1].name, "model.layers.1.toy.out.lora_B.weight");
}

TEST(TpSections, GiveEachRankTheKeyHeadsOfItsQueryHeads) {
  for (int64_t kv_heads = 1; kv_heads <= 4; ++kv_heads) {
    for (int64_t group = 1; group <= 4; ++group) {
      const AttentionConfig config{.heads = kv_heads * group, .kv_heads = kv_heads, .head_dim = 2};
      for (int ranks = 1; ranks <= 7; ++ranks) {
        int64_t next_head = 0;
        for (int rank = 0; rank < ranks; ++rank) {
          const Range heads = config.queries().units_of(ranks, rank);
          const Range keys = config.keys().units_of(ranks, rank);
          std::set<int64_t> needed;
          for (int64_t head = heads.begin; head < heads.end; ++head) {
            EXPECT_EQ(head, next_head++);
            needed.insert(head / group);
          }
          EXPECT_EQ(keys.size(), std::ssize(needed));
          if (!needed.empty()) {
            EXPECT_EQ(keys.begin, *needed.begin());
          }
        }
        EXPECT_EQ(next_head, config.heads);
      }
    }
  }
}

}  // namespace
}  // namespace weft
