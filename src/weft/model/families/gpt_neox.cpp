#include <cmath>

#include "weft/model/families/families.h"

namespace weft::families {

Architecture gpt_neox(const ConfigReader& config) {
  Architecture model{};
  model.vocabulary = config.size("vocab_size", 50432);
  model.hidden = config.size("hidden_size", 6144);
  read_layers(model, config, "num_hidden_layers", 44);
  model.heads = model.kv_heads = model.qkv_groups = config.size("num_attention_heads", 64);
  model.head_dim = model.hidden / model.heads;
  model.mlp_width = config.size("intermediate_size", 24576);
  model.positions = config.size("max_position_embeddings", 2048);
  if (model.hidden % model.heads != 0)
    config.refuse("num_attention_heads", "a divisor of hidden_size");

  model.norm = NormKind::layer;
  model.norm_epsilon = config.number("layer_norm_eps", 1e-5);
  model.activation = read_activation(config, "hidden_act", "gelu");
  model.gated = false;
  model.parallel = config.flag("use_parallel_residual", true);
  model.qkv_bias = model.attention_output_bias = config.flag("attention_bias", true);
  model.mlp_bias = true;
  model.attention_scale = 1 / std::sqrt(model.head_dim);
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
                 .attention_norm = "input_layernorm",
                 .qkv = {"attention.query_key_value"},
                 .attention_output = "attention.dense",
                 .mlp_norm = "post_attention_layernorm",
                 .mlp = {{"mlp.dense_h_to_4h"}, "mlp.dense_4h_to_h"},
                 .final_norm = "final_layer_norm",
                 .head = "embed_out",
                 .buffers = {".attention.bias", ".attention.masked_bias", "rotary_emb.inv_freq"}};
  return model;
}

}  // namespace weft::families
