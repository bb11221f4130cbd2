#include <cmath>

#include "weft/model/families/families.h"
#include "weft/model/layers/latent_attention.h"

namespace weft::families {
namespace {

/// The first layers are dense. The others have experts with a sigmoid router, and a shared expert.
Transformer deepseek_like(const ConfigReader& config) {
  config.require("moe_layer_freq", 1);
  Transformer model = llama_base(config);
  model.mlp.activation = read_activation(config, "hidden_act", "silu");
  read_experts(model, config, "n_routed_experts", config.size("moe_intermediate_size"));
  read_sigmoid_router(model, config);
  model.shared_expert = mlp_named(model, "mlp.shared_experts.",
                                  model.moe.expert.width * config.size("n_shared_experts", 1));
  const int64_t dense_layers = config.count("first_k_dense_replace", 0);
  for (int64_t layer = 0; LayerKind& kind : model.layer_kinds)
    kind.has_experts = layer++ >= dense_layers;
  return model;
}

/// Under RoPE scaling, DeepSeek sharpens all of a head, and not only its part with RoPE.
double latent_scale(const ConfigReader& config, const Rotary& rotary, int64_t head_dim) {
  const double slope =
      rotary.scaling == "default" ? 0 : rotary_section(config).number("mscale_all_dim", 0);
  return std::pow(0.1 * slope * std::log(std::max(rotary.factor, 1.0)) + 1, 2) /
         std::sqrt(head_dim);
}

}  // namespace

Architecture deepseek_v3(const ConfigReader& given) {
  const ConfigReader config = given.with_defaults({{"vocab_size", 129280},
                                                   {"hidden_size", 7168},
                                                   {"intermediate_size", 18432},
                                                   {"moe_intermediate_size", 2048},
                                                   {"num_hidden_layers", 61},
                                                   {"num_attention_heads", 128},
                                                   {"head_dim", 64},
                                                   {"max_position_embeddings", 4096},
                                                   {"q_lora_rank", 1536},
                                                   {"n_routed_experts", 256},
                                                   {"num_experts_per_tok", 8},
                                                   {"n_group", 8},
                                                   {"topk_group", 4},
                                                   {"routed_scaling_factor", 2.5},
                                                   {"first_k_dense_replace", 3}});
  Transformer model = deepseek_like(config);
  config.require("num_key_value_heads", model.attention.heads);
  const LatentConfig latent{
      config.size("q_lora_rank", 0),        config.size("kv_lora_rank", 512),
      config.size("qk_nope_head_dim", 128), config.size("qk_rope_head_dim", 64),
      config.size("v_head_dim", 128),       config.flag("rope_interleave", true),
      config.flag("attention_bias", false)};
  if (latent.rotary_dim % 2 != 0) config.refuse("qk_rope_head_dim", "an even number");
  AttentionConfig& attention = model.attention;
  attention.head_dim = latent.rotary_dim;
  model.rotaries = {read_rotary(config, model)};
  attention.rope = 0;
  attention.scale =
      latent_scale(config, model.rotaries.front(), latent.plain_dim + latent.rotary_dim);

  Architecture built = model.build();
  const auto layer = std::make_shared<LatentAttention>(attention, latent);
  for (Block& block : built.blocks) block.front().sublayer = layer;
  return built;
}

Architecture glm4_moe(const ConfigReader& given) {
  const ConfigReader config = given.with_defaults({{"vocab_size", 151552},
                                                   {"intermediate_size", 10944},
                                                   {"moe_intermediate_size", 1408},
                                                   {"num_hidden_layers", 46},
                                                   {"num_attention_heads", 96},
                                                   {"num_key_value_heads", 8},
                                                   {"max_position_embeddings", 131072},
                                                   {"rms_norm_eps", 1e-5},
                                                   {"n_routed_experts", 128},
                                                   {"num_experts_per_tok", 8},
                                                   {"first_k_dense_replace", 1}});
  Transformer model = deepseek_like(config);
  model.attention.qkv_bias = config.flag("attention_bias", false);
  if (config.flag("use_qk_norm", false)) {
    model.attention.query_norm = "self_attn.q_norm";
    model.attention.key_norm = "self_attn.k_norm";
  }
  model.rotaries = {
      read_rotary(config, model, {.fraction_key = "partial_rotary_factor", .fraction = 0.5})};
  return model.build();
}

}  // namespace weft::families
