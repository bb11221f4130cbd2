#include <cmath>

#include "weft/model/families/families.h"

namespace weft::families {

Architecture gpt2(const ConfigReader& config) {
  config.require("add_cross_attention", false);

  Transformer model{};
  model.vocabulary = config.size("vocab_size", 50257);
  model.hidden = config.size("hidden_size", config.size("n_embd", 768));
  read_layers(model, config, config.has("num_hidden_layers") ? "num_hidden_layers" : "n_layer", 12);
  model.attention.heads = config.size("num_attention_heads", config.size("n_head", 12));
  model.attention.kv_heads = model.attention.heads;
  model.attention.head_dim = model.hidden / model.attention.heads;
  model.mlp.width = config.size("n_inner", 4 * model.hidden);
  model.positions = config.size("max_position_embeddings", config.size("n_positions", 1024));
  if (model.hidden % model.attention.heads != 0) config.refuse("n_head", "a divisor of n_embd");

  model.norm = NormKind::layer;
  model.norm_epsilon = config.number("layer_norm_epsilon", 1e-5);
  model.mlp.activation = read_activation(config, "activation_function", "gelu_new");
  model.mlp.gated = false;
  model.attention.qkv_bias = model.attention.output_bias = model.mlp.has_bias = true;
  model.attention.scale =
      config.flag("scale_attn_weights", true) ? 1 / std::sqrt(model.attention.head_dim) : 1;
  if (config.flag("scale_attn_by_inverse_layer_idx", false)) {
    for (int64_t number = 1; LayerKind& kind : model.layer_kinds)
      kind.attention_scale_divisor = number++;
  }

  model.tied_head = config.flag("tie_word_embeddings", true);
  model.initial_deviation = config.number("initializer_range", 0.02);
  model.initial_residual_deviation =
      model.initial_deviation / std::sqrt(2 * std::ssize(model.layer_kinds));

  model.names = {.base = "transformer.",
                 .token_embedding = "wte",
                 .position_embedding = "wpe",
                 .blocks = "h",
                 .final_norm = "ln_f",
                 .buffers = {".attn.bias", ".attn.masked_bias"}};
  model.norms.before_attention = "ln_1";
  model.attention.qkv = {"attn.c_attn"};
  model.attention.output = "attn.c_proj";
  model.norms.before_mlp = "ln_2";
  model.mlp.input = {"mlp.c_fc"};
  model.mlp.output = "mlp.c_proj";
  model.transposed_linears = true;
  return model.build();
}

}  // namespace weft::families
