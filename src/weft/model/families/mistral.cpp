#include "weft/model/families/families.h"

namespace weft::families {

Architecture mistral(const ConfigReader& config) {
  config.require("layer_types", nullptr);
  Architecture model = llama(config.with_defaults({{"intermediate_size", 14336},
                                                   {"num_key_value_heads", 8},
                                                   {"max_position_embeddings", 131072}}));
  model.qkv_bias = model.attention_output_bias = model.mlp_bias = false;
  for (LayerKind& kind : model.layer_kinds) kind.window = read_window(config, 4096);
  return model;
}

Architecture mixtral(const ConfigReader& config) {
  Architecture model = mistral(config.with_defaults(
      {{"rms_norm_eps", 1e-5}, {"rope_theta", 1e6}, {"sliding_window", nullptr}}));
  model.moe.experts = config.size("num_experts", config.size("num_local_experts", 8));
  model.moe.width = model.mlp_width;
  read_routing(model.moe, config, 2);
  for (LayerKind& kind : model.layer_kinds) kind.has_experts = true;
  model.names.router = "block_sparse_moe.gate";
  model.names.experts = "block_sparse_moe.experts";
  model.names.expert = {{"w1", "w3"}, "w2"};
  return model;
}

}  // namespace weft::families
