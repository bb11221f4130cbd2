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

Transformer llama_base(const ConfigReader& config) {
  Transformer model{};
  model.vocabulary = config.size("vocab_size", 32000);
  model.hidden = config.size("hidden_size", 4096);
  read_layers(model, config, "num_hidden_layers", 32);
  model.attention.heads = config.size("num_attention_heads", 32);
  model.attention.kv_heads = config.size("num_key_value_heads", model.attention.heads);
  model.attention.head_dim = config.size("head_dim", model.hidden / model.attention.heads);
  model.mlp.width = config.size("intermediate_size", 11008);
  model.positions = config.size("max_position_embeddings", 2048);
  if (model.attention.heads % model.attention.kv_heads != 0) {
    config.refuse("num_key_value_heads", "a divisor of num_attention_heads");
  }
  if (model.attention.head_dim == 0 || model.attention.head_dim % 2 != 0) {
    config.refuse(config.has("head_dim") ? "head_dim" : "hidden_size",
                  "an even size for each head, since RoPE rotates pairs of values");
  }

  model.norm = NormKind::rms;
  model.norm_epsilon = config.number("rms_norm_eps", 1e-6);
  model.mlp.gated = true;
  model.attention.scale = 1 / std::sqrt(model.attention.head_dim);

  model.tied_head = config.flag("tie_word_embeddings", false);
  model.padding_token = read_padding_token(config, model.vocabulary);
  model.initial_deviation = config.number("initializer_range", 0.02);
  model.initial_residual_deviation = model.initial_deviation;

  model.names = {
      .base = "model.",
      .token_embedding = "embed_tokens",
      .blocks = "layers",
      .final_norm = "norm",
      .buffers = {"rotary_emb.inv_freq", "rotary_emb.cos_cached", "rotary_emb.sin_cached"}};
  model.norms.before_attention = "input_layernorm";
  model.attention.qkv = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"};
  model.attention.output = "self_attn.o_proj";
  model.norms.before_mlp = "post_attention_layernorm";
  model.mlp.input = {"mlp.gate_proj", "mlp.up_proj"};
  model.mlp.output = "mlp.down_proj";
  return model;
}

Transformer llama_like(const ConfigReader& config) {
  Transformer model = llama_base(config);
  model.mlp.activation = read_activation(config, "hidden_act", "silu");
  model.attention.qkv_bias = model.attention.output_bias = config.flag("attention_bias", false);
  model.mlp.has_bias = config.flag("mlp_bias", false);
  model.rotaries = {read_rotary(config, model)};
  return model;
}

Architecture llama(const ConfigReader& config) { return llama_like(config).build(); }

}  // namespace weft::families
