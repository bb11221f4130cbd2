#include "weft/model/families/families.h"

namespace weft::families {

/// Mixtral, with attention sinks, windows in every other layer, biases, and its own activation.
Architecture gpt_oss(const ConfigReader& given) {
  const ConfigReader config =
      with_default_rotary(given.with_defaults({{"vocab_size", 201088},
                                               {"hidden_size", 2880},
                                               {"intermediate_size", 2880},
                                               {"num_hidden_layers", 36},
                                               {"num_attention_heads", 64},
                                               {"num_key_value_heads", 8},
                                               {"head_dim", 64},
                                               {"max_position_embeddings", 131072},
                                               {"rms_norm_eps", 1e-5},
                                               {"rope_theta", 150000},
                                               {"num_local_experts", 128},
                                               {"num_experts_per_tok", 4}}),
                          {{"rope_type", "yarn"},
                           {"factor", 32},
                           {"truncate", false},
                           {"original_max_position_embeddings", 4096}});
  config.require("swiglu_limit", swiglu_limit);
  Transformer model = llama_base(config);
  model.attention.qkv_bias = model.attention.output_bias = config.flag("attention_bias", true);
  model.attention.sinks = "self_attn.sinks";
  model.rotaries = {read_rotary(config, model)};
  read_layer_types(model, config, read_window(config, 128),
                   [](int64_t layer) { return layer % 2 == 0; });

  model.mlp.activation = Activation::clamped_swiglu;
  model.mlp.input = {"gate_up_proj"};
  read_experts(model, config, config.has("num_experts") ? "num_experts" : "num_local_experts",
               model.mlp.width);
  read_load_balancing(model, config);
  model.moe.router.name = "mlp.router";
  model.moe.router.takes_lora = false;
  model.moe.router.has_bias = model.moe.has_biases = true;
  model.moe.storage.transposed = model.moe.storage.is_usually_stacked = true;
  for (LayerKind& kind : model.layer_kinds) kind.has_experts = true;
  return model.build();
}

}  // namespace weft::families
