#include <cmath>

#include "weft/model/families/families.h"

namespace weft::families {
namespace {

/// Like any torch index, a negative one counts from the end.
std::optional<int64_t> read_padding_token(const ConfigReader& config, int64_t vocabulary) {
  const std::vector<int64_t> ids = config.token_ids("pad_token_id");
  if (ids.empty()) return std::nullopt;
  if (ids.size() > 1 || ids[0] < -vocabulary || ids[0] >= vocabulary) {
    config.refuse("pad_token_id", "one id below vocab_size");
  }
  return (ids[0] + vocabulary) % vocabulary;
}

}  // namespace

Architecture llama_base(const ConfigReader& config) {
  Architecture model{};
  model.vocabulary = config.size("vocab_size", 32000);
  model.hidden = config.size("hidden_size", 4096);
  read_layers(model, config, "num_hidden_layers", 32);
  model.heads = config.size("num_attention_heads", 32);
  model.kv_heads = config.size("num_key_value_heads", model.heads);
  model.head_dim = config.size("head_dim", model.hidden / model.heads);
  model.mlp_width = config.size("intermediate_size", 11008);
  model.positions = config.size("max_position_embeddings", 2048);
  if (model.heads % model.kv_heads != 0) {
    config.refuse("num_key_value_heads", "a divisor of num_attention_heads");
  }
  if (model.head_dim == 0 || model.head_dim % 2 != 0) {
    config.refuse(config.has("head_dim") ? "head_dim" : "hidden_size",
                  "an even size for each head, since rotary positions turn pairs");
  }

  model.norm = NormKind::rms;
  model.norm_epsilon = config.number("rms_norm_eps", 1e-6);
  model.gated = true;
  model.attention_scale = 1 / std::sqrt(model.head_dim);

  model.tied_head = config.flag("tie_word_embeddings", false);
  model.padding_token = read_padding_token(config, model.vocabulary);
  model.initial_deviation = config.number("initializer_range", 0.02);
  model.initial_residual_deviation = model.initial_deviation;

  model.names = {
      .base = "model.",
      .token_embedding = "embed_tokens",
      .blocks = "layers",
      .attention_norm = "input_layernorm",
      .qkv = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
      .attention_output = "self_attn.o_proj",
      .mlp_norm = "post_attention_layernorm",
      .mlp = {{"mlp.gate_proj", "mlp.up_proj"}, "mlp.down_proj"},
      .final_norm = "norm",
      .buffers = {"rotary_emb.inv_freq", "rotary_emb.cos_cached", "rotary_emb.sin_cached"}};
  return model;
}

Architecture llama(const ConfigReader& config) {
  Architecture model = llama_base(config);
  model.activation = read_activation(config, "hidden_act", "silu");
  model.qkv_bias = model.attention_output_bias = config.flag("attention_bias", false);
  model.mlp_bias = config.flag("mlp_bias", false);
  model.rotaries = {read_rotary(config, model)};
  return model;
}

}  // namespace weft::families
