#include <algorithm>

#include "weft/model/families/families.h"

namespace weft::families {
namespace {

std::optional<int64_t> read_qwen_window(const ConfigReader& config) {
  return config.flag("use_sliding_window", false) ? read_window(config, 4096) : std::nullopt;
}

Transformer qwen(const ConfigReader& config) {
  Transformer model = llama_like(config.with_defaults({{"vocab_size", 151936},
                                                       {"intermediate_size", 22016},
                                                       {"num_key_value_heads", 32},
                                                       {"max_position_embeddings", 32768}}));
  model.mlp.has_bias = false;
  const double full_layers = config.number("max_window_layers", 28);
  read_layer_types(model, config, read_qwen_window(config),
                   [&](int64_t layer) { return layer >= full_layers; });
  return model;
}

Transformer with_head_norms(Transformer model) {
  model.attention.query_norm = "self_attn.q_norm";
  model.attention.key_norm = "self_attn.k_norm";
  return model;
}

}  // namespace

void read_qwen_experts(Transformer& model, const ConfigReader& config) {
  read_experts(model, config, config.has("num_local_experts") ? "num_local_experts" : "num_experts",
               config.size("moe_intermediate_size"));
  read_load_balancing(model, config);
  model.moe.router.normalizes_top_k = config.flag("norm_topk_prob", false);
  const int64_t step = config.size("decoder_sparse_step", 1);
  const Json dense = config.list(
      "mlp_only_layers", [](const Json& layer) { return layer.is_number_integer(); },
      "layer numbers");
  for (int64_t layer = 0; layer < std::ssize(model.layer_kinds); ++layer)
    model.layer_kinds[layer].has_experts =
        (layer + 1) % step == 0 && std::ranges::count(dense, Json(layer)) == 0;
}

Architecture qwen2(const ConfigReader& config) {
  Transformer model = qwen(config);
  model.attention.qkv_bias = true;
  model.attention.output_bias = false;
  return model.build();
}

Architecture qwen3(const ConfigReader& config) {
  return with_head_norms(qwen(config.with_defaults({{"head_dim", 128}}))).build();
}

Architecture qwen3_moe(const ConfigReader& config) {
  Transformer model = with_head_norms(qwen(config.with_defaults({{"hidden_size", 2048},
                                                                 {"intermediate_size", 6144},
                                                                 {"num_hidden_layers", 24},
                                                                 {"num_key_value_heads", 4}})));
  for (LayerKind& kind : model.layer_kinds) kind.window = read_qwen_window(config);
  read_qwen_experts(model, config.with_defaults({{"num_experts", 128},
                                                 {"moe_intermediate_size", 768},
                                                 {"num_experts_per_tok", 8},
                                                 {"norm_topk_prob", false}}));
  model.moe.storage.takes_lora = true;
  return model.build();
}

Architecture qwen2_5_vl_text(const ConfigReader& config) {
  return qwen2(config.with_defaults({{"vocab_size", 152064},
                                     {"hidden_size", 8192},
                                     {"intermediate_size", 29568},
                                     {"num_hidden_layers", 80},
                                     {"num_attention_heads", 64},
                                     {"num_key_value_heads", 8},
                                     {"rms_norm_eps", 1e-5},
                                     {"max_window_layers", 80},
                                     {"rope_theta", 1e6}}));
}

Architecture qwen3_vl_text(const ConfigReader& config) {
  config.require("use_sliding_window", false);
  return qwen3(config.with_defaults({{"max_position_embeddings", 128000}, {"rope_theta", 5e5}}));
}

}  // namespace weft::families
