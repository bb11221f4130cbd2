#include <cmath>

#include "weft/base/format.h"
#include "weft/export/gguf/model_conversion.h"
#include "weft/model/layers/latent_attention.h"

namespace weft::gguf {
namespace {

/// The order of rows that turns RoPE on the two halves of a head's last `rotary` values into RoPE
/// on neighbours.
Indices neighbour_order(int64_t heads, int64_t head_dim, int64_t rotary) {
  Indices order;
  for (int64_t row = 0; row < heads * head_dim; ++row) {
    const int64_t place = row % head_dim - (head_dim - rotary);
    order.push_back(place < 0 ? row : row - place + place / 2 + place % 2 * (rotary / 2));
  }
  return order;
}

/// What llama.cpp multiplies the attention scores by.
double built_in_scale(const Converter& out, const AttentionConfig& config) {
  if (out.is("granite granitemoe granitehybrid")) return config.scale;
  if (out.is("gemma4")) return 1;
  const int64_t layers = out.model.layers();
  const bool is_gemma_27b =
      (out.is("gemma2") && layers == 46) || (out.is("gemma3") && layers == 62);
  return 1 / std::sqrt(is_gemma_27b ? out.model.hidden / config.heads : config.head_dim);
}

/// q, k and v, or as many of them as the layer has.
std::vector<LazyLinear> take_projections(Converter& out, const AttentionConfig& config) {
  std::vector<LazyLinear> parts;
  parts.reserve(config.qkv.size());
  for (const std::string& module : config.qkv) parts.push_back(out.take_linear(module));
  if (parts.size() > 1 || config.reads_shared_keys) return parts;
  const int64_t groups = config.qkv_groups;
  const Indices sizes{config.queries().size() / groups, config.keys().size() / groups,
                      config.keys().size() / groups};
  const auto section = [&](size_t index) {
    return parts.front().rows(section_indices(groups, sizes, index));
  };
  return {section(0), section(1), section(2)};
}

void convert_self_attention(Converter& out, const AttentionConfig& config, const Branch& branch) {
  std::vector<LazyLinear> parts = take_projections(out, config);
  for (LazyLinear& part : parts) part = part.with_input_scaled(branch.input_scale);
  if (out.target.rotates_neighbours) {
    parts[0] = parts[0].rows(neighbour_order(config.heads, config.head_dim, config.head_dim));
    parts[1] = parts[1].rows(neighbour_order(config.kv_heads, config.head_dim, config.head_dim));
  }
  const double query_scale =
      config.scale / built_in_scale(out, config) * std::pow(rope_amplitude_to_fold(out), 2);
  if (config.query_norm.empty()) {
    parts[0] = parts[0].scaled(query_scale);
  } else {
    out.add("attn_q_norm", out.take_norm(config.query_norm).scaled(query_scale));
  }
  if (!config.key_norm.empty()) out.add("attn_k_norm", out.take_norm(config.key_norm));
  if (out.is("falcon gpt2 gptneox phi3")) {
    out.add("attn_qkv", LazyLinear::concatenate(parts), "qkv");
  } else {
    for (size_t index = 0; index < parts.size(); ++index)
      out.add(fmt::format("attn_{}", "qkv"[index]), parts[index], "qkv");
  }
  if (!config.sinks.empty()) out.add("attn_sinks.weight", out.take(config.sinks));
}

/// llama.cpp caches only the latent, so it wants the keys' and the values' matrices apart, by head.
void convert_latent_attention(Converter& out, const AttentionConfig& config,
                              const LatentConfig& latent) {
  const int64_t heads = config.heads;
  const int64_t query_dim = latent.plain_dim + latent.rotary_dim;
  const int64_t rank = latent.key_value_rank;
  out.require(!latent.has_bias, "biases in its attention");
  // Its norms have the model's epsilon. Scaling their input makes up for that.
  const double norm_input_scale = std::sqrt(out.model.norm_epsilon / latent_norm_epsilon);
  const auto for_rope = [&](const LazyLinear& linear, int64_t count, int64_t size) {
    return latent.rotates_neighbours ? linear
                                     : linear.rows(neighbour_order(count, size, latent.rotary_dim));
  };

  const Rotary& rotary = out.model.rotaries.front();
  const double sharpness =
      rotary.amplitude * (1 + 0.1 * std::log(rotary.scaling == "dynamic" ? 1 : rotary.factor));
  const double query_scale = config.scale * std::sqrt(query_dim) / (sharpness * sharpness);
  const bool is_direct = latent.query_rank == 0;
  const LazyLinear queries = out.take_linear(is_direct ? "self_attn.q_proj" : "self_attn.q_b_proj");
  out.add(is_direct ? "attn_q" : "attn_q_b",
          for_rope(queries, heads, query_dim).scaled(query_scale));
  if (!is_direct) {
    out.add("attn_q_a", out.take_linear("self_attn.q_a_proj").scaled(norm_input_scale));
    out.add("attn_q_a_norm", out.take_norm("self_attn.q_a_layernorm"));
  }

  const LazyLinear down =
      for_rope(out.take_linear("self_attn.kv_a_proj_with_mqa"), 1, rank + latent.rotary_dim);
  const auto of_down = [&](size_t section) {
    return down.rows(section_indices(1, {rank, latent.rotary_dim}, section));
  };
  out.add("attn_kv_a_mqa",
          LazyLinear::concatenate({of_down(0).scaled(norm_input_scale), of_down(1)}));
  out.add("attn_kv_a_norm", out.take_norm("self_attn.kv_a_layernorm"));
  const LazyTensor up = out.take("self_attn.kv_b_proj.weight");
  const Indices sizes{latent.plain_dim, latent.value_dim};
  const auto of_up = [&](size_t section) {
    return up.selected(0, section_indices(heads, sizes, section))
        .reshaped({heads, sizes[section], rank});
  };
  out.add("attn_k_b.weight", of_up(0).transposed());
  out.add("attn_v_b.weight", of_up(1));
}

void set_latent_sizes(Converter& out, const LatentConfig& latent) {
  // llama.cpp tells the small DeepSeek models by their sizes.
  const int64_t layers = out.model.layers();
  const bool is_taken_for_small =
      layers == 26 || layers == 27 || (layers == 48 && out.model.vocabulary == 128256);
  out.require(latent.query_rank == 0 || !is_taken_for_small,
              fmt::format("q_lora_rank and {} layers", layers));
  out.set("attention.head_count_kv", 1);
  out.set("attention.q_lora_rank", latent.query_rank);
  out.set("attention.kv_lora_rank", latent.key_value_rank);
  out.set("attention.key_length", latent.key_value_rank + latent.rotary_dim);
  out.set("attention.value_length", latent.key_value_rank);
  out.set("attention.key_length_mla", latent.plain_dim + latent.rotary_dim);
  out.set("attention.value_length_mla", latent.value_dim);
}

/// Gemma 3's and Gemma 4's sliding layers have their own RoPE, even if their window is null.
bool is_sliding(const AttentionConfig& layer) { return layer.window || layer.rope == 1; }

void set_gemma4_layers(Converter& out, const std::vector<AttentionConfig>& layers) {
  Json pattern;
  for (const AttentionConfig& layer : layers) pattern.push_back(is_sliding(layer));
  out.set("attention.sliding_window_pattern", pattern);
  const auto sliding = std::ranges::find_if(layers, is_sliding);
  for (const char* key : {"attention.key_length_swa", "attention.value_length_swa"})
    out.set(key, sliding != layers.end() ? sliding->head_dim : layers.back().head_dim);
  const int64_t readers = std::ranges::count(layers, true, &AttentionConfig::reads_shared_keys);
  const size_t first = layers.size() - readers;
  out.set("attention.shared_kv_layers", readers);
  out.require(readers == 0 ||
                  (first >= 2 && is_sliding(layers[first - 2]) && !is_sliding(layers[first - 1])),
              "shared keys that do not come from a sliding layer and the full layer after it");
}

void set_windows(Converter& out, const std::vector<AttentionConfig>& layers) {
  int64_t window = out.context_length;
  for (const AttentionConfig& layer : layers)
    window = std::min(window, layer.window.value_or(window));
  if (out.target.window_period == 0) {
    if (window < out.context_length) {
      out.notes.push_back(
          fmt::format("llama.cpp has no sliding window for this family, so the context length is "
                      "the window's {}.",
                      counted(window, "token")));
    }
    out.context_length = window;
    return;
  }
  if (out.is("gemma3 olmo2") && std::ranges::none_of(layers, is_sliding)) return;
  out.set("attention.sliding_window", window);
  if (out.is("gemma4")) return set_gemma4_layers(out, layers);
  const int64_t period = std::ranges::find_if_not(layers, is_sliding) - layers.begin() + 1;
  for (int64_t number = 1; const AttentionConfig& layer : layers)
    out.require(is_sliding(layer) == (number++ % period != 0),
                "sliding windows in an irregular pattern");
  if (period != out.target.window_period) out.set("attention.sliding_window_pattern", period);
}

}  // namespace

bool convert_attention(Converter& out, const Branch& branch) {
  const auto* layer = dynamic_cast<const SelfAttention*>(branch.sublayer.get());
  if (layer == nullptr) return false;
  if (const auto* latent = dynamic_cast<const LatentAttention*>(layer)) {
    convert_latent_attention(out, layer->config(), latent->latent());
  } else {
    convert_self_attention(out, layer->config(), branch);
  }
  out.add("attn_output",
          out.take_linear(layer->config().output).scaled(output_scale_to_fold(out, branch)),
          "attn_output");
  return true;
}

void set_attention_sizes(Converter& out) {
  const std::vector<AttentionConfig> layers = attention_layers(out.model);
  const AttentionConfig& last = layers.back();
  out.require(out.model.alibi_slopes.empty(), "ALiBi");
  out.require(!out.target.heads_fill_hidden || last.queries().size() == out.model.hidden,
              "heads that do not add up to its hidden size");
  // A layer without attention is known by having no key-value heads, except in Qwen's families.
  Indices kv_heads;
  for (const Block& block : out.model.blocks) {
    const auto* layer = sublayer_in<SelfAttention>(block);
    if (layer != nullptr || !out.is("qwen35 qwen35moe qwen3next"))
      kv_heads.push_back(layer != nullptr ? layer->config().kv_heads : 0);
  }
  out.set("attention.head_count", last.heads);
  out.set("attention.head_count_kv", per_layer(kv_heads));
  out.set("attention.key_length", last.head_dim);
  out.set("attention.value_length", last.head_dim);
  if (const auto latents = out.model.sublayers<LatentAttention>(); !latents.empty())
    set_latent_sizes(out, latents.front()->latent());
  if (out.is("granite granitemoe granitehybrid")) out.set("attention.scale", last.scale);
  out.require(last.soft_cap || !out.is("gemma2"), "no soft cap on its attention scores");
  if (last.soft_cap) out.set("attn_logit_softcapping", *last.soft_cap);
  if (last.query_growth != 0) {
    out.set("attention.temperature_scale", last.query_growth);
    out.set("rope.scaling.original_context_length", last.query_growth_period);
  }
  for (int64_t number = 1; out.is("smollm3") && number <= std::ssize(layers); ++number)
    out.require(layers[number - 1].rope.has_value() == (number % 4 != 0),
                "other layers without RoPE than every fourth");
  set_windows(out, layers);
}

}  // namespace weft::gguf
