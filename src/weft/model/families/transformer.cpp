#include "weft/model/families/transformer.h"

#include <map>

namespace weft::families {
namespace {

// Far above any real model's, and low enough that the table of weights fits in memory.
constexpr int64_t most_layers = 4096;
constexpr int64_t most_experts = 4096;

Block block_of(const Transformer& model, const LayerKind& kind) {
  AttentionConfig attention = model.attention;
  attention.window = kind.window;
  attention.rope = model.rotaries.empty() ? std::nullopt : kind.rope;
  attention.scale /= kind.attention_scale_divisor;
  std::shared_ptr<const Sublayer> mlp = std::make_shared<Mlp>(model.mlp);
  if (kind.has_experts) mlp = std::make_shared<Moe>(model.moe);
  const BlockNorms& norms = model.norms;
  return {{norms.before_attention, std::make_shared<SelfAttention>(attention),
           norms.after_attention, model.residual_scale},
          {norms.before_mlp, mlp, norms.after_mlp, model.residual_scale, model.parallel}};
}

}  // namespace

Architecture Transformer::build() const {
  Architecture model = *this;
  std::map<LayerKind, Block> built;
  for (const LayerKind& kind : layer_kinds) {
    if (!built.contains(kind)) built[kind] = block_of(*this, kind);
    model.blocks.push_back(built[kind]);
  }
  return model;
}

Activation read_activation(const ConfigReader& config, const std::string& key,
                           const std::string& fallback) {
  return config.choose<Activation>(key, config.text(key, fallback),
                                   {{"gelu", Activation::gelu},
                                    {"gelu_fast", Activation::gelu_tanh},
                                    {"gelu_new", Activation::gelu_tanh},
                                    {"gelu_pytorch_tanh", Activation::gelu_tanh},
                                    {"relu", Activation::relu},
                                    {"silu", Activation::silu},
                                    {"swish", Activation::silu}});
}

void read_layers(Transformer& model, const ConfigReader& config, const std::string& key,
                 int64_t fallback) {
  const int64_t layers = config.size(key, fallback);
  if (layers > most_layers) config.refuse(key, fmt::format("at most {}", most_layers));
  model.layer_kinds.resize(layers);
}

std::optional<int64_t> read_window(const ConfigReader& config, const Json& fallback) {
  const ConfigReader filled = config.with_defaults({{"sliding_window", fallback}});
  if (!filled.has("sliding_window")) return std::nullopt;
  return filled.size("sliding_window");
}

void read_layer_types(Transformer& model, const ConfigReader& config, std::optional<int64_t> window,
                      const std::function<bool(int64_t)>& slides) {
  const Json types = config.list(
      "layer_types",
      [](const Json& type) { return type == "full_attention" || type == "sliding_attention"; },
      "full_attention and sliding_attention");
  if (config.has("layer_types") && std::ssize(types) != std::ssize(model.layer_kinds)) {
    config.refuse("layer_types",
                  fmt::format("one for each of the {} layers", std::ssize(model.layer_kinds)));
  }
  for (int64_t layer = 0; layer < std::ssize(model.layer_kinds); ++layer) {
    if (types.empty() ? !slides(layer) : types[layer] == "full_attention") continue;
    model.layer_kinds[layer].window = window;
    model.layer_kinds[layer].rope = model.rotaries.size() - 1;
  }
}

void read_routing(Transformer& model, const ConfigReader& config, int64_t usual_active) {
  MoeConfig& moe = model.moe;
  if (moe.experts > most_experts) {
    config.refuse("num_local_experts", fmt::format("at most {}", most_experts));
  }
  moe.active = config.size("num_experts_per_tok", usual_active);
  if (moe.active > moe.experts) {
    config.refuse("num_experts_per_tok", fmt::format("at most the {} experts", moe.experts));
  }
  model.router_aux_loss_coef = config.number("router_aux_loss_coef", 0.001);
  model.output_router_logits = config.flag("output_router_logits", false);
}

}  // namespace weft::families
