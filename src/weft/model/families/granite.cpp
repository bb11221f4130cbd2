#include "weft/model/families/families.h"
#include "weft/model/families/mamba_fields.h"

namespace weft::families {
namespace {

/// Llama, with a multiplier each for the embedding, the attention scores, the branches and the
/// logits.
Transformer granite_like(const ConfigReader& config) {
  Transformer model = llama_like(config);
  model.embedding_scale = config.positive("embedding_multiplier", 1);
  model.attention.scale = config.positive("attention_multiplier", 1);
  model.residual_scale = config.positive("residual_multiplier", 1);
  model.logit_scale = 1 / config.positive("logits_scaling", 1);
  return model;
}

void read_granite_experts(Transformer& model, const ConfigReader& config) {
  read_experts(model, config, "num_local_experts", config.size("intermediate_size", 11008));
  model.shared_expert = model.mlp;
  model.moe.router.name = "block_sparse_moe.router.layer";
  model.moe.prefix = "block_sparse_moe.experts";
  model.moe.storage = {
      .stacks = {"block_sparse_moe.input_linear.weight", "block_sparse_moe.output_linear.weight"},
      .is_usually_stacked = true};
  for (LayerKind& kind : model.layer_kinds) kind.has_experts = true;
}

}  // namespace

Architecture granite(const ConfigReader& config) { return granite_like(config).build(); }

/// Granite 4. A layer may have Mamba-2 in place of attention, and experts beside its MLP.
Architecture granite_moe_hybrid(const ConfigReader& given) {
  const ConfigReader config =
      given.with_defaults({{"num_local_experts", 8}, {"num_experts_per_tok", 2}});
  config.require("normalization_function", "rmsnorm");
  config.require("output_router_logits", false);
  Transformer model = granite_like(config);
  const std::string key = "position_embedding_type";
  if (!config.choose<bool>(key, config.text(key, "nope"), {{"nope", false}, {"rope", true}}))
    model.rotaries.clear();
  model.mlp.width = config.size("shared_intermediate_size", 1024);
  model.mlp.has_bias = false;
  model.mlp.input = {"shared_mlp.input_linear"};
  model.mlp.output = "shared_mlp.output_linear";
  if (config.count("num_local_experts", 0) > 0) read_granite_experts(model, config);

  read_recurrent_layers(model, config, "mamba", "attention",
                        [](int64_t /*layer*/) { return true; });
  if (std::ranges::any_of(model.layer_kinds, &LayerKind::is_recurrent)) {
    Mamba2Config mamba = read_mamba(config, config.size("mamba_expand", 2) * model.hidden);
    mamba.output_bias = mamba.input_bias;
    mamba.norm_groups = 1;
    model.mixer = std::make_shared<Mamba2>(mamba);
  }
  return model.build();
}

}  // namespace weft::families
