#include "weft/model/families/families.h"

namespace weft::families {

Architecture phi3(const ConfigReader& given) {
  const ConfigReader config = given.with_defaults({{"vocab_size", 32064},
                                                   {"hidden_size", 3072},
                                                   {"intermediate_size", 8192},
                                                   {"max_position_embeddings", 4096},
                                                   {"original_max_position_embeddings", 4096},
                                                   {"rms_norm_eps", 1e-5},
                                                   {"pad_token_id", 32000}});
  Architecture model = llama_skeleton(config);
  model.activation = read_activation(config, "hidden_act", "silu");
  model.rotaries = {read_rotary(
      config, model, {.fraction_key = "partial_rotary_factor", .yarn_is_longrope = true})};
  model.rereads_long_text = true;
  for (LayerKind& kind : model.layer_kinds) kind.window = read_window(config, nullptr);
  model.names.qkv = {"self_attn.qkv_proj"};
  model.names.mlp.input = {"mlp.gate_up_proj"};
  return model;
}

}  // namespace weft::families
