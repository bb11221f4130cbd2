#include <cmath>

#include "weft/model/families/families.h"

namespace weft::families {
namespace {

Transformer gemma_base(const ConfigReader& config, const std::string& activation_key) {
  Transformer model = llama_base(config.with_defaults({{"vocab_size", 256000},
                                                       {"head_dim", 256},
                                                       {"max_position_embeddings", 8192},
                                                       {"pad_token_id", 0},
                                                       {"tie_word_embeddings", true}}));
  model.mlp.activation = read_activation(config, activation_key, "gelu_pytorch_tanh");
  model.attention.qkv_bias = model.attention.output_bias = config.flag("attention_bias", false);
  model.norm_offset = 1;
  model.embedding_scale = std::sqrt(model.hidden);
  model.scales_inside_embedding = true;
  return model;
}

std::optional<double> read_soft_cap(const ConfigReader& config, const std::string& key,
                                    const Json& fallback) {
  const ConfigReader filled = config.with_defaults({{key, fallback}});
  if (!filled.has(key)) return std::nullopt;
  return filled.positive(key);
}

}  // namespace

Transformer later_gemma(const ConfigReader& config) {
  Transformer model = gemma_base(config.with_defaults({{"hidden_size", 2304},
                                                       {"intermediate_size", 9216},
                                                       {"num_hidden_layers", 26},
                                                       {"num_attention_heads", 8},
                                                       {"num_key_value_heads", 4}}),
                                 "hidden_activation");
  model.attention.scale = 1 / std::sqrt(config.positive("query_pre_attn_scalar", 256));
  model.norms.after_attention = "post_attention_layernorm";
  model.norms.before_mlp = "pre_feedforward_layernorm";
  model.norms.after_mlp = "post_feedforward_layernorm";
  return model;
}

Architecture gemma(const ConfigReader& config) {
  Transformer model = gemma_base(config.with_defaults({{"hidden_size", 3072},
                                                       {"intermediate_size", 24576},
                                                       {"num_hidden_layers", 28},
                                                       {"num_attention_heads", 16},
                                                       {"num_key_value_heads", 16}}),
                                 "hidden_act");
  model.rotaries = {read_rotary(config, model)};
  return model.build();
}

Architecture gemma2(const ConfigReader& config) {
  Transformer model = later_gemma(config);
  model.attention.soft_cap = read_soft_cap(config, "attn_logit_softcapping", 50);
  model.logit_soft_cap = read_soft_cap(config, "final_logit_softcapping", 30);
  model.rotaries = {read_rotary(config, model)};
  read_layer_types(model, config, read_window(config, 4096),
                   [](int64_t layer) { return layer % 2 == 0; });
  return model.build();
}

Architecture gemma3_text(const ConfigReader& config) {
  Transformer model = later_gemma(
      config.with_defaults({{"vocab_size", 262208}, {"max_position_embeddings", 131072}}));
  model.logit_soft_cap = read_soft_cap(config, "final_logit_softcapping", nullptr);
  model.attention.query_norm = "self_attn.q_norm";
  model.attention.key_norm = "self_attn.k_norm";
  model.rotaries = {read_rotary(config, model, {.theta = 1e6, .layer_type = "full_attention"}),
                    read_rotary(config, model,
                                {.theta_key = "rope_local_base_freq",
                                 .layer_type = "sliding_attention",
                                 .takes_rope_scaling = false})};
  const int64_t period = config.size("sliding_window_pattern", 6);
  read_layer_types(model, config, read_window(config, 4096),
                   [&](int64_t layer) { return (layer + 1) % period != 0; });
  return model.build();
}

}  // namespace weft::families
