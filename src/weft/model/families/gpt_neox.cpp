#include <cmath>

#include "weft/model/families/families.h"

namespace weft::families {

Architecture gpt_neox(const ConfigReader& config) {
  Transformer model{};
  model.vocabulary = config.size("vocab_size", 50432);
  model.hidden = config.size("hidden_size", 6144);
  read_layers(model, config, "num_hidden_layers", 44);
  model.attention.heads = model.attention.kv_heads = model.attention.qkv_groups =
      config.size("num_attention_heads", 64);
  model.attention.head_dim = model.hidden / model.attention.heads;
  model.mlp.width = config.size("intermediate_size", 24576);
  model.positions = config.size("max_position_embeddings", 2048);
  if (model.hidden % model.attention.heads != 0)
    config.refuse("num_attention_heads", "a divisor of hidden_size");

  model.norm = NormKind::layer;
  model.norm_epsilon = config.number("layer_norm_eps", 1e-5);
  model.mlp.activation = read_activation(config, "hidden_act", "gelu");
  model.mlp.gated = false;
  model.parallel = config.flag("use_parallel_residual", true);
  model.attention.qkv_bias = model.attention.output_bias = config.flag("attention_bias", true);
  model.mlp.has_bias = true;
  model.attention.scale = 1 / std::sqrt(model.attention.head_dim);
  model.rotaries = {read_rotary(
      config, model,
      {.theta_key = "rotary_emb_base", .fraction_key = "rotary_pct", .fraction = 0.25})};

  // In bfloat16, Pythia-70m's gradient is all noise, here and under PyTorch's autocast.
  model.needs_float32 = config.text("dtype", config.text("torch_dtype", "")) != "bfloat16";

  model.tied_head = config.flag("tie_word_embeddings", false);
  model.initial_deviation = config.number("initializer_range", 0.02);
  model.initial_residual_deviation = model.initial_deviation;

  model.names = {.base = "gpt_neox.",
                 .token_embedding = "embed_in",
                 .blocks = "layers",
                 .final_norm = "final_layer_norm",
                 .head = "embed_out",
                 .buffers = {".attention.bias", ".attention.masked_bias", "rotary_emb.inv_freq"}};
  model.norms.before_attention = "input_layernorm";
  model.attention.qkv = {"attention.query_key_value"};
  model.attention.output = "attention.dense";
  model.norms.before_mlp = "post_attention_layernorm";
  model.mlp.input = {"mlp.dense_h_to_4h"};
  model.mlp.output = "mlp.dense_4h_to_h";
  return model.build();
}

}  // namespace weft::families
