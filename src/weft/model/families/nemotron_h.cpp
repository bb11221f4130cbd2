#include "weft/model/families/families.h"
#include "weft/model/families/mamba_fields.h"

namespace weft::families {
namespace {

/// One letter for each layer: M for Mamba-2, * for attention, - for an MLP and E for experts.
std::string read_nemotron_pattern(const ConfigReader& config) {
  const std::map<std::string, char> letters{
      {"mamba", 'M'}, {"attention", '*'}, {"mlp", '-'}, {"moe", 'E'}};
  const bool is_listed = config.has("layers_block_type");
  const std::string key = is_listed ? "layers_block_type" : "hybrid_override_pattern";
  std::string pattern = is_listed ? "" : config.text(key, "ME*-");
  for (const Json& type : config.list(
           "layers_block_type", [](const Json& each) { return each.is_string(); }, "layer types"))
    pattern += config.choose(key, type, letters);
  if (pattern.empty() || pattern.find_first_not_of("M*-E") != std::string::npos)
    config.refuse(key, "one of M, *, - and E for each layer");
  if (config.size("num_hidden_layers", std::ssize(pattern)) != std::ssize(pattern))
    config.refuse("num_hidden_layers", fmt::format("the {} layers of {}", pattern.size(), key));
  return pattern;
}

Mamba2Config read_nemotron_mamba(const ConfigReader& config) {
  // Each of these has a newer name, and an older one that wins.
  const auto either = [&](const char* older, const char* newer) {
    return config.has(older) ? older : newer;
  };
  config.require("mamba_hidden_act", "silu");
  const char* groups_key = either("mamba_n_groups", "n_groups");
  const bool has_bias = config.flag("use_bias", false);
  Mamba2Config mamba{
      .prefix = "mixer.",
      .heads = config.size("mamba_num_heads", 128),
      .head_dim = config.size("mamba_head_dim", 64),
      .groups = config.size(groups_key, 8),
      .state_dim = config.size("ssm_state_size", 128),
      .taps = read_taps(config, either("mamba_d_conv", "conv_kernel"), 4),
      .convolution_bias = config.flag(either("mamba_conv_bias", "use_conv_bias"), true),
      .input_bias = has_bias,
      .output_bias = has_bias,
      .step_limits = read_step_limits(config, either("mamba_dt_limit", "time_step_limit")),
      .output_takes_lora = false};
  if (mamba.heads % mamba.groups != 0) config.refuse(groups_key, "a divisor of mamba_num_heads");
  mamba.norm_groups = mamba.groups;
  return mamba;
}

Block nemotron_experts(Transformer model, const ConfigReader& config) {
  config.require("mlp_bias", false);
  config.require("n_shared_experts", 1);
  read_experts(model, config, "n_routed_experts", config.size("moe_intermediate_size", 7688));
  read_sigmoid_router(model, config);
  MoeConfig& moe = model.moe;
  moe.router.name = "mixer.gate";
  moe.prefix = "mixer.experts";
  moe.storage = {.hidden = config.size("moe_latent_size", 0),
                 .stacks = {"mixer.experts.up_proj", "mixer.experts.down_proj"}};
  moe.to_latent = "mixer.fc1_latent_proj";
  moe.from_latent = "mixer.fc2_latent_proj";
  const MlpConfig shared = mlp_named(model, "mixer.shared_experts.",
                                     config.size("moe_shared_expert_intermediate_size", 7688));
  return {{"norm", std::make_shared<Moe>(moe)},
          {.sublayer = std::make_shared<Mlp>(shared), .is_parallel = true}};
}

}  // namespace

/// Each layer is one norm and one sublayer. Attention has no positions, and the MLPs have no gate.
Architecture nemotron_h(const ConfigReader& given) {
  const std::string pattern = read_nemotron_pattern(given);
  const ConfigReader config = given.with_defaults({{"vocab_size", 131072},
                                                   {"intermediate_size", 21504},
                                                   {"num_hidden_layers", pattern.size()},
                                                   {"num_key_value_heads", 8},
                                                   {"head_dim", 128},
                                                   {"max_position_embeddings", 4096},
                                                   {"n_routed_experts", 8},
                                                   {"num_experts_per_tok", 2}});
  config.require("sliding_window", nullptr);
  config.require("attention_bias", false);
  Transformer model = llama_base(config);
  model.padding_token.reset();
  model.norm_epsilon = config.number("layer_norm_epsilon", 1e-5);
  model.names.token_embedding = "embeddings";
  model.names.final_norm = "norm_f";
  model.names.aliases = {{"model.", "backbone."}, {"model.embeddings.", "backbone.embedding."}};
  model.names.copied = {"mtp."};
  model.attention.qkv = {"mixer.q_proj", "mixer.k_proj", "mixer.v_proj"};
  model.attention.output = "mixer.o_proj";
  model.mlp = {model.mlp.width,   read_activation(config, "mlp_hidden_act", "relu2"),
               /*gated=*/false,   config.flag("mlp_bias", false),
               {"mixer.up_proj"}, "mixer.down_proj"};

  std::map<char, Block> kinds{
      {'*', {{"norm", std::make_shared<SelfAttention>(model.attention)}}},
      {'-', {{"norm", std::make_shared<Mlp>(model.mlp)}}},
      {'M', {{"norm", std::make_shared<Mamba2>(read_nemotron_mamba(config))}}}};
  if (pattern.find('E') != std::string::npos) kinds['E'] = nemotron_experts(model, config);
  for (const char letter : pattern) model.blocks.push_back(kinds.at(letter));
  return static_cast<const Architecture&>(model);
}

}  // namespace weft::families
