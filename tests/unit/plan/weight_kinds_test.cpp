#include "weft/plan/weight_kinds.h"

#include <gtest/gtest.h>

#include "weft/model/config_reader.h"

namespace weft {
namespace {

// A plan costs each kind once for each mesh, so this count is its work.
TEST(WeightKinds, DoNotGrowWithLayersOrExperts) {
  const auto kinds_of = [](int depth, int width) {
    const Json config = {{"model_type", "qwen3_moe"},
                         {"num_hidden_layers", depth},
                         {"num_experts", width},
                         {"num_experts_per_tok", 2}};
    return WeightKinds({Command::train, Settings(), read_architecture({config, "config.json"}),
                        MeshShape(), Device::gpu()});
  };
  const WeightKinds large = kinds_of(94, 128);
  EXPECT_EQ(large.kinds.size(), kinds_of(1, 2).kinds.size());
  // Four norms, attention's two matmuls, the router, and two matmuls for each expert.
  int64_t in_last_block = 0;
  for (const auto& [kind, count] : large.blocks.back()) in_last_block += count;
  EXPECT_EQ(in_last_block, 4 + 2 + 1 + 2 * 128);
}

}  // namespace
}  // namespace weft
