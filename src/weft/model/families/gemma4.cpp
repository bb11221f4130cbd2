#include <cmath>

#include "weft/model/families/families.h"
#include "weft/model/layers/moe_beside_mlp.h"
#include "weft/model/layers/per_layer_inputs.h"

namespace weft::families {
namespace {

constexpr size_t full_rotary = 0;

Transformer gemma4_base(const ConfigReader& config) {
  Transformer model = later_gemma(config);
  model.norm_offset = 0;
  model.attention.scale = 1;
  model.attention.query_norm = "self_attn.q_norm";
  model.attention.key_norm = "self_attn.k_norm";
  model.attention.norms_values = true;
  if (config.has("final_logit_softcapping"))
    model.logit_soft_cap = config.positive("final_logit_softcapping");
  return model;
}

AttentionConfig read_full_attention(const Transformer& model, const ConfigReader& config) {
  AttentionConfig attention = model.attention;
  attention.head_dim = config.size("global_head_dim", attention.head_dim);
  if (attention.head_dim % 2 != 0) config.refuse("global_head_dim", "an even number");
  if (config.flag("attention_k_eq_v", false)) {
    attention.values_are_keys = true;
    attention.qkv.pop_back();
    attention.kv_heads = config.size("num_global_key_value_heads");
    if (attention.heads % attention.kv_heads != 0)
      config.refuse("num_global_key_value_heads", "a divisor of num_attention_heads");
  }
  return attention;
}

/// The last layers use the keys and values of the last earlier layer of their type.
void share_keys(Transformer& model, std::vector<AttentionConfig>& layers, size_t first_reader,
                const ConfigReader& config) {
  const auto writers = std::span(layers).first(first_reader) | std::views::reverse;
  for (size_t layer = first_reader; layer < layers.size(); ++layer) {
    AttentionConfig& reader = layers[layer];
    const auto writer = std::ranges::find(writers, reader.rope, &AttentionConfig::rope);
    if (writer == writers.end())
      config.refuse("num_kv_shared_layers", "few enough to leave an earlier layer of each type");
    writer->shared_keys = reader.shared_keys =
        reader.rope == full_rotary ? "full keys" : "sliding keys";
    reader.reads_shared_keys = true;
    reader.qkv.resize(1);
    reader.key_norm.clear();
    // Google's files hold these, though nothing reads them.
    for (const char* module : {"k_proj", "v_proj", "k_norm"})
      model.names.copied.push_back(
          fmt::format("{}layers.{}.self_attn.{}.", model.names.base, layer, module));
  }
}

void read_gemma4_experts(Transformer& model, const ConfigReader& config) {
  read_experts(model, config, "num_experts", config.size("moe_intermediate_size"), "top_k_experts");
  model.moe.router.name = "router.proj";
  model.moe.prefix = "experts";
  model.moe.storage = {.stacks = {"experts.gate_up_proj", "experts.down_proj"},
                       .is_usually_stacked = true};
}

void add_per_layer_inputs(Transformer& model, const ConfigReader& config) {
  const PerLayerConfig inputs{model.layers(), config.count("hidden_size_per_layer_input", 0),
                              config.size("vocab_size_per_layer_input", 262144),
                              model.mlp.activation};
  if (inputs.width == 0) return;
  if (inputs.vocabulary < model.vocabulary)
    config.refuse("vocab_size_per_layer_input", "at least vocab_size");
  for (int64_t layer = 0; Block& block : model.blocks)
    block.push_back(
        {"", std::make_shared<PerLayerGate>(inputs, layer++), "post_per_layer_input_norm"});
  Block& first = model.blocks.front();
  first.insert(first.begin(), {"", std::make_shared<PerLayerEmbedding>(inputs)});
}

}  // namespace

Architecture gemma4_text(const ConfigReader& given) {
  const Json rotaries = {
      {"sliding_attention", {{"rope_type", "default"}}},
      {"full_attention", {{"rope_type", "proportional"}, {"partial_rotary_factor", 0.25}}}};
  const ConfigReader config = given.with_defaults({{"vocab_size", 262144},
                                                   {"num_hidden_layers", 30},
                                                   {"max_position_embeddings", 131072},
                                                   {"global_head_dim", 512},
                                                   {"hidden_size_per_layer_input", 256},
                                                   {"rope_parameters", rotaries}});
  config.require("rope_scaling", nullptr);
  Transformer model = gemma4_base(config);
  Transformer full = model;
  full.attention = read_full_attention(model, config);
  model.rotaries = {read_rotary(config, full, {.theta = 1e6, .layer_type = "full_attention"}),
                    read_rotary(config, model, {.layer_type = "sliding_attention"})};
  read_layer_types(model, config, read_window(config, 512),
                   [](int64_t layer) { return (layer + 1) % 6 != 0; });
  model.layer_kinds.back() = {};

  std::vector<AttentionConfig> layers;
  for (const LayerKind& kind : model.layer_kinds) {
    AttentionConfig& attention =
        layers.emplace_back(kind.rope == full_rotary ? full.attention : model.attention);
    attention.window = kind.window;
    attention.rope = kind.rope;
  }
  const int64_t first_reader =
      std::max<int64_t>(0, std::ssize(layers) - config.count("num_kv_shared_layers", 0));
  share_keys(model, layers, first_reader, config);

  const bool has_experts = config.flag("enable_moe_block", false);
  if (has_experts) read_gemma4_experts(model, config);
  const BlockNorms& norms = model.norms;
  for (const AttentionConfig& attention : layers) {
    MlpConfig mlp = model.mlp;
    if (config.flag("use_double_wide_mlp", false) && attention.reads_shared_keys) mlp.width *= 2;
    model.blocks.push_back(
        {{norms.before_attention, std::make_shared<SelfAttention>(attention),
          norms.after_attention},
         has_experts ? Branch{"", std::make_shared<MoeBesideMlp>(model.moe, mlp), norms.after_mlp}
                     : Branch{norms.before_mlp, std::make_shared<Mlp>(mlp), norms.after_mlp}});
  }
  add_per_layer_inputs(model, config);
  for (Block& block : model.blocks) block.back().stream_scale = "layer_scalar";
  return static_cast<const Architecture&>(model);
}

}  // namespace weft::families
