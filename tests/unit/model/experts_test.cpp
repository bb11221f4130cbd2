#include <numeric>

#include <gmock/gmock.h>

#include "weft/model/config_reader.h"
#include "weft/passes/passes.h"

namespace weft {
namespace {

Tensors gradients_of_a_mixture(const Kernels& kernels) {
  const Json config{{"model_type", "mixtral"},  {"vocab_size", 23},
                    {"hidden_size", 16},        {"intermediate_size", 9},
                    {"num_hidden_layers", 2},   {"num_attention_heads", 2},
                    {"num_key_value_heads", 1}, {"initializer_range", 0.3}};
  const Mesh mesh;
  Decoder decoder(read_architecture({config, "config"}), mesh, kernels,
                  {{at::kFloat}, {.trains = true}});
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

// The reference kernels give every token to every expert.
TEST(Experts, TokensThatOnlyFillAnExpertsListChangeNothing) {
  const Tensors filled = gradients_of_a_mixture(reference_kernels());
  const Tensors exact = gradients_of_a_mixture(cpu_kernels());
  for (size_t index = 0; index < exact.size(); ++index) {
    EXPECT_LE(filled[index].sub(exact[index]).norm().item<float>(),
              1e-4 * exact[index].norm().item<float>());
  }
  EXPECT_GT(exact.front().norm().item<float>(), 1);
}

}  // namespace
}  // namespace weft
