#include "weft/export/gguf/model_conversion.h"
#include "weft/model/layers/moe_beside_mlp.h"

namespace weft::gguf {
namespace {

/// An MLP's linears under llama.cpp's names.
using MlpParts = std::vector<std::pair<std::string, LazyLinear>>;

MlpParts take_mlp(Converter& out, const MlpConfig& config, const std::string& prefix = "") {
  // llama.cpp has only the tanh form of GELU, which is within 0.0005 of the exact one.
  const Activation activation =
      config.activation == Activation::gelu ? Activation::gelu_tanh : config.activation;
  out.require(activation == out.target.activation,
              "another activation than its family usually has");
  const LazyLinear first = out.take_linear(prefix + config.input.front());
  const LazyLinear down = out.take_linear(prefix + config.output);
  if (!config.gated || out.is("phi3")) return {{"ffn_up", first}, {"ffn_down", down}};
  if (config.input.size() == 2) {
    return {{"ffn_gate", first.scaled(config.gate_scale)},
            {"ffn_up", out.take_linear(prefix + config.input.back())},
            {"ffn_down", down}};
  }
  const int64_t groups = activation == Activation::clamped_swiglu ? config.width : 1;
  const Indices sizes(2, config.width / groups);
  return {{"ffn_gate", first.rows(section_indices(groups, sizes, 0))},
          {"ffn_up", first.rows(section_indices(groups, sizes, 1))},
          {"ffn_down", down}};
}

void convert_mlp(Converter& out, const MlpConfig& config, double output_scale,
                 const std::string& suffix) {
  MlpParts parts = take_mlp(out, config);
  parts.back().second = parts.back().second.scaled(output_scale);
  for (const auto& [name, linear] : parts) out.add(name + suffix, linear, "ffn");
  if (!config.output_gate.empty())
    out.add("ffn_gate_inp_shexp.weight",
            out.take(config.output_gate + ".weight").reshaped({out.model.hidden}));
}

void convert_router(Converter& out, const RouterConfig& router) {
  constexpr int64_t most_experts = 512;
  constexpr int sigmoid_gating = 2;
  out.require(router.experts <= most_experts, fmt::format("more than {} experts", most_experts));
  out.set("expert_count", router.experts);
  out.set("expert_used_count", router.active);
  out.add("ffn_gate_inp", out.take_linear(router.name));
  if (!router.is_sigmoid) return out.require(router.normalizes_top_k, "norm_topk_prob false");
  out.add("exp_probs_b.bias", out.take(router.name + ".e_score_correction_bias"));
  out.set("expert_gating_func", sigmoid_gating);
  out.set("expert_weights_norm", router.normalizes_top_k);
  out.set("expert_weights_scale", router.scale);
  if (router.active_groups == router.groups) return;
  out.set("expert_group_count", router.groups);
  out.set("expert_group_used_count", router.active_groups);
}

void convert_experts(Converter& out, const MoeConfig& config) {
  convert_router(out, config.router);
  out.set("expert_feed_forward_length", config.expert.width);
  std::map<std::string, std::vector<LazyTensor>> stacks;
  for (int64_t expert = 0; expert < config.router.experts; ++expert) {
    for (const auto& [name, linear] :
         take_mlp(out, config.expert, fmt::format("{}.{}.", config.prefix, expert)))
      stacks[name].push_back(linear.weight);
  }
  for (const auto& [name, weights] : stacks)
    out.add(name + "_exps.weight", LazyTensor::stack(weights));
  if (config.has_biases) {
    const LazyTensor gate_and_up = out.take(config.storage.stacks[0] + "_bias");
    out.add("ffn_gate_exps.bias",
            gate_and_up.selected(1, section_indices(config.expert.width, {1, 1}, 0)));
    out.add("ffn_up_exps.bias",
            gate_and_up.selected(1, section_indices(config.expert.width, {1, 1}, 1)));
    out.add("ffn_down_exps.bias", out.take(config.storage.stacks[1] + "_bias"));
  }
  if (config.storage.hidden == 0) return;
  out.set("moe_latent_size", config.storage.hidden);
  out.add("ffn_latent_down", out.take_linear(config.to_latent));
  out.add("ffn_latent_up", out.take_linear(config.from_latent));
}

void convert_mlp_beside_experts(Converter& out, const MlpConfig& mlp) {
  convert_mlp(out, mlp, 1, "");
  out.add("ffn_norm", out.take_norm("pre_feedforward_layernorm"));
  out.add("post_ffw_norm_1", out.take_norm("post_feedforward_layernorm_1"));
  out.add("pre_ffw_norm_2", out.take_norm("pre_feedforward_layernorm_2"));
  out.add("post_ffw_norm_2", out.take_norm("post_feedforward_layernorm_2"));
  out.add("ffn_gate_inp.scale", out.take("router.scale"));
  out.add("ffn_down_exps.scale", out.take("router.per_expert_scale"));
}

/// Of the block's MLP, or else of its experts, or else 0.
int64_t feed_forward_width(const Block& block) {
  if (const auto* both = sublayer_in<MoeBesideMlp>(block)) return both->mlp().width;
  if (const auto* moe = sublayer_in<Moe>(block)) return moe->config().expert.width;
  const auto* mlp = sublayer_in<Mlp>(block);
  return mlp != nullptr ? mlp->config().width : 0;
}

}  // namespace

bool convert_feed_forward(Converter& out, const Branch& branch, bool follows_experts) {
  if (const auto* moe = dynamic_cast<const Moe*>(branch.sublayer.get())) {
    convert_experts(out, moe->config());
    if (const auto* both = dynamic_cast<const MoeBesideMlp*>(moe))
      convert_mlp_beside_experts(out, both->mlp());
    return true;
  }
  const auto* mlp = dynamic_cast<const Mlp*>(branch.sublayer.get());
  if (mlp == nullptr) return false;
  out.require(follows_experts || out.target.has_dense_layers,
              "both layers with experts and layers with an MLP");
  convert_mlp(out, mlp->config(), output_scale_to_fold(out, branch),
              follows_experts ? "_shexp" : "");
  if (!follows_experts) return true;
  out.set("expert_shared_feed_forward_length", mlp->config().width);
  if (out.is("deepseek2 glm4moe"))
    out.set("expert_shared_count",
            mlp->config().width / out.model.sublayers<Moe>().front()->config().expert.width);
  return true;
}

void set_feed_forward_sizes(Converter& out) {
  const std::vector<Block>& blocks = out.model.blocks;
  Indices widths;
  std::ranges::transform(blocks, std::back_inserter(widths), feed_forward_width);
  out.set("feed_forward_length",
          out.is("gemma4 nemotron_h nemotron_h_moe") ? per_layer(widths) : Json(widths.front()));
  if (!out.is("deepseek2 glm4moe")) return;
  const auto first = std::ranges::find_if(blocks, sublayer_in<Moe>);
  out.require(first != blocks.end(), "no layer with experts");
  out.set("leading_dense_block_count", first - blocks.begin());
}

}  // namespace weft::gguf
