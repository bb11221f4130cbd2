#include "weft/model/families/families.h"

namespace weft::families {

Architecture phi3(const ConfigReader& config) {
  const ConfigReader filled = config.with_defaults({{"vocab_size", 32064},
                                                    {"hidden_size", 3072},
                                                    {"intermediate_size", 8192},
                                                    {"max_position_embeddings", 4096},
                                                    {"original_max_position_embeddings", 4096},
                                                    {"rms_norm_eps", 1e-5},
                                                    {"pad_token_id", 32000}});
  Transformer model = llama_base(filled);
  model.mlp.activation = read_activation(filled, "hidden_act", "silu");
  model.rotaries = {read_rotary(
      filled, model, {.fraction_key = "partial_rotary_factor", .yarn_is_longrope = true})};
  model.rereads_long_text = true;
  for (LayerKind& kind : model.layer_kinds) kind.window = read_window(filled, nullptr);
  model.attention.qkv = {"self_attn.qkv_proj"};
  model.mlp.input = {"mlp.gate_up_proj"};
  return model.build();
}

}  // namespace weft::families
