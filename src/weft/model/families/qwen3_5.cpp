#include "weft/model/families/families.h"
#include "weft/model/layers/gated_delta_net.h"

namespace weft::families {
namespace {

/// Qwen3, with a gated DeltaNet in most layers, and a gate on attention's output in the others.
Transformer qwen_hybrid(const ConfigReader& given, bool is_interleaved) {
  const ConfigReader config = given.with_defaults({{"vocab_size", 248320},
                                                   {"num_attention_heads", 16},
                                                   {"head_dim", 256},
                                                   {"max_position_embeddings", 32768}});
  config.require("attn_output_gate", true);
  config.require("hidden_act", "silu");
  Transformer model = llama_base(config);
  model.mlp.activation = Activation::silu;
  model.norm_offset = 1;
  model.attention.qkv_bias = model.attention.output_bias = config.flag("attention_bias", false);
  model.attention.query_norm = "self_attn.q_norm";
  model.attention.key_norm = "self_attn.k_norm";
  model.attention.has_output_gate = true;
  model.rotaries = {
      read_rotary(config, model, {.fraction_key = "partial_rotary_factor", .fraction = 0.25})};
  model.names.copied = {"mtp."};

  const DeltaNetConfig delta{
      config.size("linear_num_key_heads", 16),        config.size("linear_key_head_dim", 128),
      config.size("linear_num_value_heads", 32),      config.size("linear_value_head_dim", 128),
      read_taps(config, "linear_conv_kernel_dim", 4), is_interleaved};
  if (delta.heads % delta.key_heads != 0)
    config.refuse("linear_num_key_heads", "a divisor of linear_num_value_heads");
  model.mixer = std::make_shared<GatedDeltaNet>(delta);
  const int64_t interval = config.size("full_attention_interval", 4);
  read_recurrent_layers(model, config, "linear_attention", "full_attention",
                        [&](int64_t layer) { return (layer + 1) % interval != 0; });
  return model;
}

Transformer qwen_hybrid_moe(const ConfigReader& given, bool is_interleaved) {
  const ConfigReader config = given.with_defaults({{"hidden_size", 2048},
                                                   {"num_key_value_heads", 2},
                                                   {"moe_intermediate_size", 512},
                                                   {"norm_topk_prob", true}});
  Transformer model = qwen_hybrid(config, is_interleaved);
  read_qwen_experts(model, config);
  model.moe.router.takes_lora = is_interleaved;  // PEFT knows only Qwen3-Next's.
  model.shared_expert =
      mlp_named(model, "mlp.shared_expert.", config.size("shared_expert_intermediate_size", 512));
  model.shared_expert->output_gate = "mlp.shared_expert_gate";
  return model;
}

/// transformers saves a text model that it took out of a wrapper under the wrapper's names.
Architecture with_wrapper_alias(Transformer model) {
  model.names.aliases = {{model.names.base, "model.language_model."}};
  return model.build();
}

}  // namespace

Architecture qwen3_5_text(const ConfigReader& config) {
  return with_wrapper_alias(
      qwen_hybrid(config.with_defaults({{"intermediate_size", 12288}, {"num_key_value_heads", 4}}),
                  /*is_interleaved=*/false));
}

Architecture qwen3_5_moe_text(const ConfigReader& config) {
  config.require("norm_topk_prob", true);
  config.require("decoder_sparse_step", 1);
  config.require("mlp_only_layers", Json::array());
  return with_wrapper_alias(qwen_hybrid_moe(
      config.with_defaults(
          {{"num_hidden_layers", 40}, {"num_experts", 256}, {"num_experts_per_tok", 8}}),
      /*is_interleaved=*/false));
}

Architecture qwen3_next(const ConfigReader& config) {
  return qwen_hybrid_moe(config.with_defaults({{"vocab_size", 151936},
                                               {"intermediate_size", 5632},
                                               {"num_hidden_layers", 48},
                                               {"num_experts", 512},
                                               {"num_experts_per_tok", 10}}),
                         /*is_interleaved=*/true)
      .build();
}

}  // namespace weft::families
