#include "weft/model/families/families.h"

namespace weft::families {
namespace {

Transformer mistral_like(const ConfigReader& config) {
  config.require("layer_types", nullptr);
  Transformer model = llama_like(config.with_defaults({{"intermediate_size", 14336},
                                                       {"num_key_value_heads", 8},
                                                       {"max_position_embeddings", 131072}}));
  model.attention.qkv_bias = model.attention.output_bias = model.mlp.has_bias = false;
  for (LayerKind& kind : model.layer_kinds) kind.window = read_window(config, 4096);
  return model;
}

}  // namespace

Architecture mistral(const ConfigReader& config) { return mistral_like(config).build(); }

Architecture mixtral(const ConfigReader& config) {
  Transformer model = mistral_like(config.with_defaults(
      {{"rms_norm_eps", 1e-5}, {"rope_theta", 1e6}, {"sliding_window", nullptr}}));
  model.moe.experts = config.size("num_experts", config.size("num_local_experts", 8));
  model.moe.expert = model.mlp;
  read_routing(model, config, 2);
  for (LayerKind& kind : model.layer_kinds) kind.has_experts = true;
  model.moe.router = "block_sparse_moe.gate";
  model.moe.prefix = "block_sparse_moe.experts";
  model.moe.expert.input = {"w1", "w3"};
  model.moe.expert.output = "w2";
  return model.build();
}

}  // namespace weft::families
