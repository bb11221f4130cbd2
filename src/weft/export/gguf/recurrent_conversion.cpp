#include <numeric>

#include "weft/export/gguf/model_conversion.h"
#include "weft/model/layers/gated_convolution.h"
#include "weft/model/layers/gated_delta_net.h"
#include "weft/model/layers/mamba2.h"

namespace weft::gguf {
namespace {

/// As [channels, taps].
LazyLinear take_convolution(Converter& out, const std::string& module) {
  LazyLinear convolution = out.take_linear(module);
  const Shape shape = convolution.weight.shape;
  convolution.weight = convolution.weight.reshaped({shape.front(), shape.back()});
  return convolution;
}

LazyTensor take_decay(Converter& out, const std::string& prefix) {
  return out.take(prefix + "A_log").mapped([](const Tensor& values) { return values.exp().neg(); });
}

void set_state_sizes(Converter& out, int64_t taps, int64_t heads, int64_t head_dim, int64_t groups,
                     int64_t state_dim) {
  out.set("ssm.conv_kernel", taps);
  out.set("ssm.time_step_rank", heads);
  out.set("ssm.inner_size", heads * head_dim);
  out.set("ssm.group_count", groups);
  out.set("ssm.state_size", state_dim);
}

void convert_mamba2(Converter& out, const Mamba2Config& config, const Branch& branch) {
  const std::string& prefix = config.prefix;
  const int64_t inner = config.heads * config.head_dim;
  const int64_t states = config.groups * config.state_dim;
  out.require(config.step_limits == Mamba2Config().step_limits, "a time_step_limit");
  out.require(
      config.norm_groups == 0 || (config.norm_groups == config.groups && config.gates_before_norm),
      "this gated norm in its Mamba layers");
  out.require(inner % config.state_dim == 0, "a Mamba width that its state size does not divide");
  set_state_sizes(out, config.taps, config.heads, config.head_dim, config.groups, config.state_dim);

  LazyLinear input = out.take_linear(prefix + "in_proj").with_input_scaled(branch.input_scale);
  std::vector<LazyLinear> sections;
  sections.reserve(config.multipliers.size());
  for (size_t index = 0; index < config.multipliers.size(); ++index)
    sections.push_back(
        input.rows(section_indices(1, {inner, inner, states, states, config.heads}, index))
            .scaled(config.multipliers[index]));
  out.add("ssm_in", sections.empty() ? input : LazyLinear::concatenate(sections), "ssm");
  LazyLinear convolution = take_convolution(out, prefix + "conv1d");
  if (!convolution.bias) convolution.bias = LazyTensor::of(std::vector<float>(inner + 2 * states));
  out.add("ssm_conv1d", convolution);
  out.add("ssm_dt.bias", out.take(prefix + "dt_bias"));
  out.add("ssm_a", take_decay(out, prefix).reshaped({config.heads, 1}));
  out.add("ssm_d", out.take(prefix + "D").reshaped({config.heads, 1}));
  if (config.norm_groups > 0)
    out.add("ssm_norm.weight",
            out.take(prefix + "norm.weight").reshaped({config.groups, inner / config.groups}));
  out.add("ssm_out", out.take_linear(prefix + "out_proj").scaled(output_scale_to_fold(out, branch)),
          "ssm");
}

/// For Qwen3.5, llama.cpp gives value head i the key head i % key_heads, and not i / group. The
/// first `before` indices stay, and each head has `size` after them.
Indices value_head_order(const DeltaNetConfig& config, int64_t size, int64_t before = 0) {
  Indices order(before + config.heads * size);
  std::iota(order.begin(), order.end(), 0);
  const int64_t group = config.heads / config.key_heads;
  for (int64_t index = 0; !config.is_interleaved && index < config.heads * size; ++index) {
    const int64_t head = index / size;
    order[before + index] =
        before + (head % config.key_heads * group + head / config.key_heads) * size + index % size;
  }
  return order;
}

void convert_delta_net(Converter& out, const DeltaNetConfig& config) {
  const std::string prefix = "linear_attn.";
  out.require(config.key_dim == config.value_dim,
              "linear attention whose keys and values differ in size");
  set_state_sizes(out, config.taps, config.heads, config.value_dim, config.key_heads,
                  config.key_dim);
  const Indices heads = value_head_order(config, 1);
  const Indices values = value_head_order(config, config.value_dim);
  const Indices channels =
      value_head_order(config, config.value_dim, 2 * config.key_heads * config.key_dim);
  if (config.is_interleaved) {
    const LazyLinear fused = out.take_linear(prefix + "in_proj_qkvz");
    const int64_t group = std::ssize(values) / config.key_heads;
    const auto section = [&](size_t index) {
      return fused.rows(
          section_indices(config.key_heads, {config.key_dim, config.key_dim, group, group}, index));
    };
    out.add("attn_qkv", LazyLinear::concatenate({section(0), section(1), section(2)}));
    out.add("attn_gate", section(3));
    out.add("ssm_ba", out.take_linear(prefix + "in_proj_ba"));
  } else {
    out.add("attn_qkv", out.take_linear(prefix + "in_proj_qkv").rows(channels));
    out.add("attn_gate", out.take_linear(prefix + "in_proj_z").rows(values));
    out.add("ssm_beta", out.take_linear(prefix + "in_proj_b").rows(heads));
    out.add("ssm_alpha", out.take_linear(prefix + "in_proj_a").rows(heads));
  }
  out.add("ssm_conv1d", take_convolution(out, prefix + "conv1d").rows(channels));
  out.add("ssm_dt.bias", out.take(prefix + "dt_bias").selected(0, heads));
  out.add("ssm_a", take_decay(out, prefix).selected(0, heads));
  out.add("ssm_norm.weight", out.take(prefix + "norm.weight"));
  out.add("ssm_out.weight", out.take(prefix + "out_proj.weight").selected(1, values));
}

void convert_gated_convolution(Converter& out) {
  const LazyLinear convolution = take_convolution(out, "conv.conv");
  out.set("shortconv.l_cache", convolution.weight.shape.back());
  out.add("shortconv.conv", convolution, "conv");
  out.add("shortconv.in_proj", out.take_linear("conv.in_proj"), "conv");
  out.add("shortconv.out_proj", out.take_linear("conv.out_proj"), "conv");
}

}  // namespace

bool convert_recurrent_layer(Converter& out, const Branch& branch) {
  const Sublayer* layer = branch.sublayer.get();
  if (const auto* mamba = dynamic_cast<const Mamba2*>(layer))
    convert_mamba2(out, mamba->config(), branch);
  if (const auto* delta_net = dynamic_cast<const GatedDeltaNet*>(layer))
    convert_delta_net(out, delta_net->config());
  if (dynamic_cast<const GatedConvolution*>(layer) != nullptr) convert_gated_convolution(out);
  return layer->is_recurrent();
}

void set_recurrent_layers(Converter& out) {
  const bool is_hybrid = out.is("lfm2 nemotron_h nemotron_h_moe qwen35 qwen35moe qwen3next");
  out.require(!is_hybrid || out.model.has_recurrent_layers(), "only attention layers");
  if (!out.is("qwen35 qwen35moe qwen3next")) return;
  const std::vector<Block>& blocks = out.model.blocks;
  const int64_t interval =
      std::ranges::find_if_not(blocks, sublayer_in<GatedDeltaNet>) - blocks.begin() + 1;
  for (int64_t number = 1; const Block& block : blocks)
    out.require((sublayer_in<GatedDeltaNet>(block) == nullptr) == (number++ % interval == 0),
                "attention layers in an irregular pattern");
  out.set("full_attention_interval", interval);
}

}  // namespace weft::gguf
