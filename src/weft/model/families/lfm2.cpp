#include "weft/model/families/families.h"
#include "weft/model/layers/gated_convolution.h"

namespace weft::families {
namespace {

int64_t read_lfm2_width(const ConfigReader& given) {
  const ConfigReader config = given.with_defaults({{"block_ffn_dim_multiplier", 1}});
  const int64_t width = config.size("block_ff_dim", config.size("intermediate_size", 12288));
  if (!config.flag("block_auto_adjust_ff_dim", true)) return width;
  const int64_t adjusted = 2 * width / 3;
  const double scaled = config.positive("block_ffn_dim_multiplier", 1) * adjusted;
  if (scaled < 1 || scaled > INT32_MAX)
    config.refuse("block_ffn_dim_multiplier", "a number that leaves the MLP a width");
  return config.has("block_ffn_dim_multiplier")
             ? round_up(static_cast<int64_t>(scaled), config.size("block_multiple_of", 256))
             : adjusted;
}

}  // namespace

/// Qwen3 under other names, with a gated convolution in most layers.
Architecture lfm2(const ConfigReader& config) {
  config.require("use_pos_enc", true);
  config.require("block_use_swiglu", true);
  Transformer model = llama_base(config.with_defaults({{"vocab_size", 65536},
                                                       {"hidden_size", 2560},
                                                       {"num_key_value_heads", 8},
                                                       {"max_position_embeddings", 128000},
                                                       {"pad_token_id", 0},
                                                       {"tie_word_embeddings", true}}));
  model.tied_head = config.flag("tie_embedding", model.tied_head);
  model.norm_epsilon = config.number("norm_eps", 1e-5);
  model.names.final_norm = "embedding_norm";
  model.norms = {.before_attention = "operator_norm", .before_mlp = "ffn_norm"};
  model.mlp = {read_lfm2_width(config), Activation::silu,
               /*gated=*/true,
               /*has_bias=*/false,      {"feed_forward.w1", "feed_forward.w3"},
               "feed_forward.w2"};
  model.attention.query_norm = "self_attn.q_layernorm";
  model.attention.key_norm = "self_attn.k_layernorm";
  model.attention.output = "self_attn.out_proj";
  model.rotaries = {read_rotary(config, model, {.theta = 1e6})};

  model.mixer = std::make_shared<GatedConvolution>(
      model.hidden, read_taps(config, "conv_L_cache", 3), config.flag("conv_bias", false));
  const Json full = config.list(
      "full_attn_idxs", [](const Json& layer) { return layer.is_number_integer(); },
      "layer numbers");
  read_recurrent_layers(model, config, "conv", "full_attention", [&](int64_t layer) {
    return config.has("full_attn_idxs") && std::ranges::count(full, Json(layer)) == 0;
  });
  return model.build();
}

}  // namespace weft::families
