#include "weft/model/families/transformer.h"

#include <map>

namespace weft::families {
namespace {

// Far above any real model's, and low enough that the table of weights fits in memory.
constexpr int64_t most_layers = 4096;
constexpr int64_t most_experts = 4096;
constexpr int64_t most_taps = 64;

Block block_of(const Transformer& model, const LayerKind& kind) {
  AttentionConfig attention = model.attention;
  attention.window = kind.window;
  attention.rope = model.rotaries.empty() ? std::nullopt : kind.rope;
  attention.scale /= kind.attention_scale_divisor;
  std::shared_ptr<const Sublayer> mlp = std::make_shared<Mlp>(model.mlp);
  if (kind.has_experts) mlp = std::make_shared<Moe>(model.moe);
  const BlockNorms& norms = model.norms;
  Block block{{norms.before_attention,
               kind.is_recurrent ? model.mixer : std::make_shared<SelfAttention>(attention),
               norms.after_attention, model.residual_scale},
              {norms.before_mlp, mlp, norms.after_mlp, model.residual_scale, model.parallel}};
  if (kind.has_experts && model.shared_expert) {
    block.push_back({.sublayer = std::make_shared<Mlp>(*model.shared_expert),
                     .scale = model.residual_scale,
                     .is_parallel = true});
  }
  return block;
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
                                    {"relu2", Activation::relu2},
                                    {"silu", Activation::silu},
                                    {"swish", Activation::silu}});
}

void read_layers(Transformer& model, const ConfigReader& config, const std::string& key,
                 int64_t fallback) {
  const int64_t layers = config.size(key, fallback);
  if (layers > most_layers) config.refuse(key, fmt::format("at most {}", most_layers));
  model.layer_kinds.resize(layers);
}

int64_t read_taps(const ConfigReader& config, const std::string& key, int64_t fallback) {
  const int64_t taps = config.size(key, fallback);
  if (taps > most_taps) config.refuse(key, fmt::format("at most {}", most_taps));
  return taps;
}

std::optional<int64_t> read_window(const ConfigReader& config, const Json& fallback) {
  const ConfigReader filled = config.with_defaults({{"sliding_window", fallback}});
  if (!filled.has("sliding_window")) return std::nullopt;
  return filled.size("sliding_window");
}

std::vector<std::string> read_layer_list(const Transformer& model, const ConfigReader& config,
                                         const std::string& key,
                                         const std::vector<std::string>& known) {
  const std::string expected = fmt::format("{}", fmt::join(known, " and "));
  const std::vector<std::string> types =
      config.list(key, [](const Json& type) { return type.is_string(); }, expected);
  if (!std::ranges::all_of(
          types, [&](const std::string& type) { return std::ranges::count(known, type) > 0; }))
    config.refuse(key, "a list of " + expected);
  if (config.has(key) && types.size() != model.layer_kinds.size())
    config.refuse(key, fmt::format("one for each of the {} layers", model.layer_kinds.size()));
  return types;
}

void read_layer_types(Transformer& model, const ConfigReader& config, std::optional<int64_t> window,
                      const std::function<bool(int64_t)>& slides) {
  const auto types =
      read_layer_list(model, config, "layer_types", {"full_attention", "sliding_attention"});
  for (int64_t layer = 0; layer < std::ssize(model.layer_kinds); ++layer) {
    if (types.empty() ? !slides(layer) : types[layer] == "full_attention") continue;
    model.layer_kinds[layer].window = window;
    model.layer_kinds[layer].rope = model.rotaries.size() - 1;
  }
}

void read_recurrent_layers(Transformer& model, const ConfigReader& config,
                           const std::string& recurrent, const std::string& attention,
                           const std::function<bool(int64_t)>& is_recurrent) {
  const auto types = read_layer_list(model, config, "layer_types", {recurrent, attention});
  for (int64_t layer = 0; layer < std::ssize(model.layer_kinds); ++layer)
    model.layer_kinds[layer].is_recurrent =
        types.empty() ? is_recurrent(layer) : types[layer] == recurrent;
}

MlpConfig mlp_named(const Transformer& model, const std::string& prefix, int64_t width) {
  MlpConfig mlp = model.mlp;
  mlp.width = width;
  const auto rename = [&](std::string& name) { name = prefix + name.substr(name.rfind('.') + 1); };
  std::ranges::for_each(mlp.input, rename);
  rename(mlp.output);
  return mlp;
}

void read_experts(Transformer& model, const ConfigReader& config, const std::string& count_key,
                  int64_t width, const std::string& active_key) {
  RouterConfig& router = model.moe.router;
  router.experts = config.size(count_key);
  if (router.experts > most_experts)
    config.refuse(count_key, fmt::format("at most {}", most_experts));
  router.active = config.size(active_key);
  if (router.active > router.experts)
    config.refuse(active_key, fmt::format("at most the {} experts", router.experts));
  router.name = "mlp.gate";
  model.moe.prefix = "mlp.experts";
  model.moe.expert = mlp_named(model, "", width);
  model.moe.storage.stacks = {"mlp.experts.gate_up_proj", "mlp.experts.down_proj"};
}

void read_load_balancing(Transformer& model, const ConfigReader& config) {
  model.moe.router.has_load_balancing_loss = true;
  model.router_aux_loss_coef = config.number("router_aux_loss_coef", 0.001);
  model.output_router_logits = config.flag("output_router_logits", false);
}

void read_sigmoid_router(Transformer& model, const ConfigReader& config) {
  config.require("scoring_func", "sigmoid");
  config.require("topk_method", "noaux_tc");
  RouterConfig& router = model.moe.router;
  router.is_sigmoid = true;
  router.normalizes_top_k = config.flag("norm_topk_prob", true);
  router.scale = config.positive("routed_scaling_factor", 1);
  router.groups = config.size("n_group", 1);
  router.active_groups = config.size("topk_group", 1);
  const int64_t group_size = router.experts / router.groups;
  if (router.experts % router.groups != 0 || (router.groups > 1 && group_size < 2))
    config.refuse("n_group", "a divisor of the number of experts that leaves two in each group");
  if (router.active_groups > router.groups || router.active_groups * group_size < router.active)
    config.refuse("topk_group", "at most n_group, and enough groups to hold num_experts_per_tok");
}

}  // namespace weft::families
