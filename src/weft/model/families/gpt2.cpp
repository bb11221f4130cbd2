#include <cmath>

#include "weft/model/families/families.h"

namespace weft::families {

Architecture gpt2(const ConfigReader& config) {
  config.require("add_cross_attention", false);

  Architecture model{};
  model.vocabulary = config.size("vocab_size", 50257);
  model.hidden = config.size("hidden_size", config.size("n_embd", 768));
  read_layers(model, config, config.has("num_hidden_layers") ? "num_hidden_layers" : "n_layer", 12);
  model.heads = config.size("num_attention_heads", config.size("n_head", 12));
  model.kv_heads = model.heads;
  model.head_dim = model.hidden / model.heads;
  model.mlp_width = config.size("n_inner", 4 * model.hidden);
  model.positions = config.size("max_position_embeddings", config.size("n_positions", 1024));
  if (model.hidden % model.heads != 0) config.refuse("n_head", "a divisor of n_embd");

  model.norm = NormKind::layer;
  model.norm_epsilon = config.number("layer_norm_epsilon", 1e-5);
  model.activation = read_activation(config, "activation_function", "gelu_new");
  model.gated = false;
  model.qkv_bias = model.attention_output_bias = model.mlp_bias = true;
  model.attention_scale =
      config.flag("scale_attn_weights", true) ? 1 / std::sqrt(model.head_dim) : 1;
  model.scale_by_inverse_layer = config.flag("scale_attn_by_inverse_layer_idx", false);

  model.tied_head = config.flag("tie_word_embeddings", true);
  model.initial_deviation = config.number("initializer_range", 0.02);
  model.initial_residual_deviation = model.initial_deviation / std::sqrt(2 * model.layers);

  model.names = {.base = "transformer.",
                 .token_embedding = "wte",
                 .position_embedding = "wpe",
                 .blocks = "h",
                 .attention_norm = "ln_1",
                 .qkv = {"attn.c_attn"},
                 .attention_output = "attn.c_proj",
                 .mlp_norm = "ln_2",
                 .mlp = {{"mlp.c_fc"}, "mlp.c_proj"},
                 .final_norm = "ln_f",
                 .buffers = {".attn.bias", ".attn.masked_bias"}};
  model.transposed_linears = true;
  return model;
}

}  // namespace weft::families
