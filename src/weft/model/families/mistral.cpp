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

/// Mistral, with q growing from one stretch of the original context length to the next.
Architecture ministral3(const ConfigReader& config) {
  const ConfigReader filled =
      with_default_rotary(config.with_defaults({{"vocab_size", 131072},
                                                {"num_hidden_layers", 34},
                                                {"head_dim", 128},
                                                {"max_position_embeddings", 262144},
                                                {"rms_norm_eps", 1e-5},
                                                {"pad_token_id", 11},
                                                {"sliding_window", nullptr}}),
                          {{"rope_type", "yarn"},
                           {"rope_theta", 1e6},
                           {"factor", 16},
                           {"original_max_position_embeddings", 16384},
                           {"mscale", 1},
                           {"mscale_all_dim", 1},
                           {"llama_4_scaling_beta", 0.1}});
  Transformer model = mistral_like(filled);
  const ConfigReader rope = rotary_section(filled);
  model.attention.query_growth = rope.number("llama_4_scaling_beta");
  model.attention.query_growth_period = rope.size("original_max_position_embeddings");
  return model.build();
}

Architecture mixtral(const ConfigReader& config) {
  Transformer model = mistral_like(config.with_defaults(
      {{"rms_norm_eps", 1e-5}, {"rope_theta", 1e6}, {"sliding_window", nullptr}}));
  read_experts(model, config.with_defaults({{"num_local_experts", 8}, {"num_experts_per_tok", 2}}),
               config.has("num_experts") ? "num_experts" : "num_local_experts", model.mlp.width);
  read_load_balancing(model, config);
  model.moe.storage = {.takes_lora = true};
  for (LayerKind& kind : model.layer_kinds) kind.has_experts = true;
  model.moe.router.name = "block_sparse_moe.gate";
  model.moe.prefix = "block_sparse_moe.experts";
  model.moe.expert.input = {"w1", "w3"};
  model.moe.expert.output = "w2";
  return model.build();
}

}  // namespace weft::families
