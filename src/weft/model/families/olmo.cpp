#include "weft/model/families/families.h"

namespace weft::families {
namespace {

/// Llama, with the norms after the sublayers instead of before, and a norm over all of q and of k.
Transformer olmo_base(const ConfigReader& config) {
  Transformer model = llama_base(
      config.with_defaults({{"vocab_size", 50304}, {"rms_norm_eps", 1e-5}, {"pad_token_id", 1}}));
  model.mlp.activation = read_activation(config, "hidden_act", "silu");
  model.attention.qkv_bias = model.attention.output_bias = config.flag("attention_bias", false);
  model.norms = {.after_attention = "post_attention_layernorm",
                 .after_mlp = "post_feedforward_layernorm"};
  model.attention.query_norm = "self_attn.q_norm";
  model.attention.key_norm = "self_attn.k_norm";
  model.attention.norms_span_heads = true;
  return model;
}

}  // namespace

Architecture olmo2(const ConfigReader& config) {
  Transformer model = olmo_base(config);
  model.rotaries = {read_rotary(config, model)};
  return model.build();
}

/// Its layers with a window were trained without RoPE scaling, though transformers 5.9 scales them.
Architecture olmo3(const ConfigReader& config) {
  Transformer model = olmo_base(config);
  if (config.section("rope_parameters").has("full_attention")) {
    model.rotaries = {
        read_rotary(config, model, {.layer_type = "full_attention"}),
        read_rotary(config, model,
                    {.layer_type = "sliding_attention", .takes_rope_scaling = false})};
  } else {
    model.rotaries = {read_rotary(config, model), read_rotary(config, model, {.is_scaled = false})};
  }
  read_layer_types(model, config, read_window(config, 4096),
                   [](int64_t layer) { return (layer + 1) % 4 != 0; });
  return model.build();
}

}  // namespace weft::families
