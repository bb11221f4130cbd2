#include <numeric>

#include <gmock/gmock.h>

#include "weft/model/config_reader.h"
#include "weft/passes/passes.h"

namespace weft {
namespace {

std::string frozen_weight(int layer) {
  return fmt::format("model.layers.{}.block_sparse_moe.experts.3.w2.weight", layer);
}

Tensors gradients_of_a_mixture(const Kernels& kernels, bool is_stacked) {
  const Json config{{"model_type", "mixtral"},  {"vocab_size", 23},
                    {"hidden_size", 16},        {"intermediate_size", 9},
                    {"num_hidden_layers", 2},   {"num_attention_heads", 2},
                    {"num_key_value_heads", 1}, {"initializer_range", 0.3}};
  const Mesh mesh;
  WeightStorage storage{.trains = true};
  // Experts that are not all trained alike are not stacked.
  if (!is_stacked) storage.frozen = {frozen_weight(0), frozen_weight(1)};
  Decoder decoder(read_architecture({config, "config"}), mesh, kernels, {{at::kFloat}, storage});
  EXPECT_EQ(decoder.table().blocks[1][1].experts.weights.size(), is_stacked ? 2 : 16);
  decoder.initialize(0);
  std::vector<int32_t> ids(23);
  std::iota(ids.begin(), ids.end(), 0);
  const ExampleView example{ids, ids};
  const Batch batch = make_batch({&example, 1}, {});
  forward_backward_pass(decoder, batch, batch.targets.new_ones(batch.targets.sizes(), at::kFloat),
                        {}, true);
  Tensors gradients;
  for (const Parameter& weight : decoder.parameters()) gradients.push_back(weight.gradient);
  return gradients;
}

// Without stacking, the reference kernels give every token to every expert.
TEST(Experts, GiveTheSameGradientsInTheSameOrderWhetherStackedOrNot) {
  const Tensors stacked = gradients_of_a_mixture(cpu_kernels(), true);
  EXPECT_GT(stacked.front().norm().item<float>(), 1);
  for (const Kernels* kernels : {&reference_kernels(), &cpu_kernels()}) {
    const Tensors separate = gradients_of_a_mixture(*kernels, false);
    ASSERT_EQ(separate.size(), stacked.size());
    for (size_t index = 0; index < stacked.size(); ++index) {
      if (!separate[index].defined()) continue;
      EXPECT_LE(separate[index].sub(stacked[index]).norm().item<float>(),
                1e-4 * stacked[index].norm().item<float>());
    }
  }
}

}  // namespace
}  // namespace weft
