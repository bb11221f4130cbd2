#include "weft/model/families/families.h"
#include "weft/model/families/mamba_fields.h"

namespace weft::families {
namespace {

std::vector<double> read_multipliers(const ConfigReader& config, const std::string& key,
                                     size_t count) {
  const std::string expected = fmt::format("{} numbers", count);
  std::vector<double> multipliers =
      config.list(key, [](const Json& each) { return each.is_number(); }, expected);
  if (config.has(key) && multipliers.size() != count) config.refuse(key, "a list of " + expected);
  multipliers.resize(count, 1);
  return multipliers;
}

}  // namespace

/// Llama, with Mamba-2 beside attention in every layer, and a multiplier on nearly everything.
Architecture falcon_h1(const ConfigReader& given) {
  const ConfigReader config = given.with_defaults({{"vocab_size", 128000},
                                                   {"intermediate_size", 14336},
                                                   {"num_key_value_heads", 8},
                                                   {"rms_norm_eps", 1e-5},
                                                   {"max_position_embeddings", 8192},
                                                   {"pad_token_id", 0},
                                                   {"mamba_d_ssm", 1024}});
  config.require("attn_layer_indices", nullptr);
  config.require("mamba_use_mlp", true);
  Transformer model = llama_like(config);
  model.names.final_norm = "final_layernorm";
  model.norms.before_mlp = "pre_ff_layernorm";
  model.embedding_scale = config.positive("embedding_multiplier", 1);
  model.logit_scale = config.positive("lm_head_multiplier", 1);
  model.attention.scale *= config.positive("key_multiplier", 1);
  const std::vector<double> of_mlp = read_multipliers(config, "mlp_multipliers", 2);
  model.mlp = mlp_named(model, "feed_forward.", model.mlp.width);
  model.mlp.gate_scale = of_mlp[0];

  Mamba2Config mamba =
      read_mamba(config, config.size("mamba_d_ssm", config.size("mamba_expand", 2) * model.hidden));
  mamba.output_bias = config.flag("projectors_bias", false);
  mamba.norm_groups = config.flag("mamba_rms_norm", false) ? mamba.groups : 0;
  mamba.gates_before_norm = !config.flag("mamba_norm_before_gate", true);
  mamba.multipliers = read_multipliers(config, "ssm_multipliers", 5);
  mamba.output_takes_lora = false;
  const Branch beside{.sublayer = std::make_shared<Mamba2>(mamba),
                      .scale = config.number("ssm_out_multiplier", 1),
                      .is_parallel = true,
                      .input_scale = config.number("ssm_in_multiplier", 1)};

  Architecture built = model.build();
  for (Block& block : built.blocks) {
    block.front().input_scale = config.number("attention_in_multiplier", 1);
    block.front().scale = config.number("attention_out_multiplier", 1);
    block.back().scale = of_mlp[1];
    block.insert(block.begin() + 1, beside);
  }
  return built;
}

}  // namespace weft::families
