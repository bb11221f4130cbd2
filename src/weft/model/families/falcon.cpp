#include <bit>
#include <cmath>

#include "weft/model/families/families.h"

namespace weft::families {
namespace {

/// Decreasing powers of two. Heads beyond the largest power of two get slopes in between.
std::vector<float> alibi_slopes(int64_t heads) {
  const auto whole = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(heads)));
  std::vector<float> slopes(heads);
  for (int64_t head = 0; head < heads; ++head) {
    slopes[head] = std::exp2(-8.0 / whole * (head < whole ? head + 1 : head - whole + 0.5));
  }
  return slopes;
}

void read_falcon_norms(Transformer& model, const ConfigReader& config, bool new_layout) {
  const int64_t norms = config.size("num_ln_in_parallel_attn", new_layout ? 2 : 1);
  model.parallel = config.flag("parallel_attn", true);
  if (new_layout) config.require("parallel_attn", true);
  if (model.parallel && norms > (new_layout ? 2 : 1)) {
    config.refuse("num_ln_in_parallel_attn", "1, or 2 with new_decoder_architecture");
  }
  if (!model.parallel) {
    model.norms.before_mlp = "post_attention_layernorm";
  } else if (norms == 2) {
    model.norms.before_attention = "ln_attn";
    model.norms.before_mlp = "ln_mlp";
  }
}

}  // namespace

Architecture falcon(const ConfigReader& config) {
  const bool new_layout = config.flag("new_decoder_architecture", false);
  Transformer model{};
  model.vocabulary = config.size("vocab_size", 65024);
  model.hidden = config.size("n_embed", config.size("hidden_size", 4544));
  read_layers(model, config, "num_hidden_layers", 32);
  model.attention.heads = config.size("num_attention_heads", 71);
  model.attention.kv_heads = config.flag("multi_query", true) ? 1 : model.attention.heads;
  if (new_layout) model.attention.kv_heads = config.size("num_kv_heads", model.attention.heads);
  model.attention.qkv_groups = model.attention.kv_heads;
  model.attention.head_dim = model.hidden / model.attention.heads;
  model.mlp.width = config.size("ffn_hidden_size", 4 * model.hidden);
  model.positions = config.size("max_position_embeddings", 2048);
  if (model.hidden % model.attention.heads != 0)
    config.refuse("num_attention_heads", "a divisor of hidden_size");
  if (model.attention.heads % model.attention.kv_heads != 0)
    config.refuse("num_kv_heads", "a divisor of num_attention_heads");

  model.norm = NormKind::layer;
  model.norm_epsilon = config.number("layer_norm_epsilon", 1e-5);
  model.mlp.activation = read_activation(config, "activation", "gelu");
  model.mlp.gated = false;
  model.attention.qkv_bias = model.attention.output_bias = model.mlp.has_bias =
      config.flag("bias", false);
  model.attention.scale = 1 / std::sqrt(model.attention.head_dim);
  if (config.flag("alibi", false)) {
    model.alibi_slopes = alibi_slopes(model.attention.heads);
  } else {
    model.rotaries = {read_rotary(config, model)};
  }

  model.tied_head = config.flag("tie_word_embeddings", true);
  model.initial_deviation = config.number("initializer_range", 0.02);
  model.initial_residual_deviation = model.initial_deviation;

  model.names = {.base = "transformer.",
                 .token_embedding = "word_embeddings",
                 .blocks = "h",
                 .final_norm = "ln_f",
                 .buffers = {"inv_freq"}};
  model.norms.before_attention = "input_layernorm";
  model.attention.qkv = {"self_attention.query_key_value"};
  model.attention.output = "self_attention.dense";
  model.mlp.input = {"mlp.dense_h_to_4h"};
  model.mlp.output = "mlp.dense_4h_to_h";
  read_falcon_norms(model, config, new_layout);
  return model.build();
}

}  // namespace weft::families
