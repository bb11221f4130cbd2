#include "weft/model/families/families.h"

namespace weft::families {

/// Llama, with the norms after the sublayers instead of before, and a norm over all of q and of k.
Architecture olmo2(const ConfigReader& config) {
  Transformer model = llama_like(
      config.with_defaults({{"vocab_size", 50304}, {"rms_norm_eps", 1e-5}, {"pad_token_id", 1}}));
  model.mlp.has_bias = false;
  model.norms = {.after_attention = "post_attention_layernorm",
                 .after_mlp = "post_feedforward_layernorm"};
  model.attention.query_norm = "self_attn.q_norm";
  model.attention.key_norm = "self_attn.k_norm";
  model.attention.norms_span_heads = true;
  return model.build();
}

}  // namespace weft::families
