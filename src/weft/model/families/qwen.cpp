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
  model.moe.experts = config.size("num_local_experts", config.size("num_experts", 128));
  model.moe.expert = model.mlp;
  model.moe.expert.width = config.size("moe_intermediate_size", 768);
  model.moe.normalizes_top_k = config.flag("norm_topk_prob", false);
  read_routing(model, config, 8);

  const int64_t step = config.size("decoder_sparse_step", 1);
  const Json dense = config.list(
      "mlp_only_layers", [](const Json& layer) { return layer.is_number_integer(); },
      "layer numbers");
  for (int64_t layer = 0; layer < std::ssize(model.layer_kinds); ++layer) {
    model.layer_kinds[layer] = {
        .window = read_qwen_window(config),
        .has_experts = (layer + 1) % step == 0 && std::ranges::count(dense, Json(layer)) == 0};
  }
  model.moe.router = "mlp.gate";
  model.moe.prefix = "mlp.experts";
  model.moe.expert.input = {"gate_proj", "up_proj"};
  model.moe.expert.output = "down_proj";
  return model.build();
}

}  // namespace weft::families
