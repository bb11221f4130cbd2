// As of llama.cpp's build 9222. tests/system/test_gguf.py runs each of them.

#include "weft/export/gguf/targets.h"

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/model/layers/moe.h"
#include "weft/model/layers/self_attention.h"

namespace weft::gguf {
namespace {

using Head = Target::Head;
constexpr Activation gelu = Activation::gelu_tanh;
constexpr std::string_view all_biases = "qkv attn_output ffn";
constexpr std::string_view after_attention = "post_attention_norm";

constexpr Target like_llama(std::string_view name) {
  return {.name = name, .biases = all_biases, .rotates_neighbours = true, .has_rope_factors = true};
}

constexpr Target like_nemotron(std::string_view name) {
  return {.name = name,
          .activation = Activation::relu2,
          .biases = all_biases,
          .mlp_norm = "attn_norm",
          .has_dense_layers = name == "nemotron_h"};
}

constexpr auto targets = std::to_array<Target>({
    like_llama("llama"),
    like_llama("mistral3"),
    like_llama("granite"),
    like_llama("granitemoe"),
    like_llama("granitehybrid"),
    like_nemotron("nemotron_h"),
    like_nemotron("nemotron_h_moe"),
    {.name = "deepseek2", .rotates_neighbours = true},
    {.name = "falcon", .activation = gelu},
    {.name = "falcon-h1", .biases = "qkv ffn"},
    {.name = "gemma", .activation = gelu, .biases = "qkv", .head = Head::tied},
    {.name = "gemma2", .activation = gelu, .biases = "qkv", .head = Head::tied, .window_period = 2},
    {.name = "gemma3", .activation = gelu, .biases = "qkv", .window_period = 6},
    {.name = "gemma4", .activation = gelu, .has_rope_factors = true, .window_period = 6},
    {.name = "glm4moe", .biases = "qkv", .mlp_norm = after_attention},
    {.name = "gpt-oss",
     .activation = Activation::clamped_swiglu,
     .biases = all_biases,
     .needs_biases = true,
     .head = Head::separate,
     .window_period = 2,
     .mlp_norm = after_attention},
    {.name = "gpt2", .activation = gelu, .biases = all_biases, .needs_biases = true},
    {.name = "gptneox",
     .activation = gelu,
     .biases = all_biases,
     .needs_biases = true,
     .head = Head::separate},
    {.name = "lfm2", .heads_fill_hidden = true},
    {.name = "olmo2", .head = Head::separate, .heads_fill_hidden = true, .window_period = 4},
    {.name = "phi3", .heads_fill_hidden = true, .has_rope_factors = true},
    {.name = "qwen2", .biases = "qkv", .heads_fill_hidden = true},
    {.name = "qwen3", .biases = "qkv"},
    {.name = "qwen35", .mlp_norm = after_attention},
    {.name = "qwen35moe", .mlp_norm = after_attention, .has_dense_layers = false},
    {.name = "qwen3moe", .biases = "qkv", .has_dense_layers = false},
    {.name = "qwen3next", .mlp_norm = after_attention, .has_dense_layers = false},
    {.name = "smollm3", .biases = "qkv", .rotates_neighbours = true},
});

/// The families that llama.cpp has under another name. A model with towers goes as its text model.
constexpr auto renamed_families = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"deepseek_v3", "deepseek2"},
    {"falcon_h1", "falcon-h1"},
    {"gemma3_text", "gemma3"},
    {"gemma4_text", "gemma4"},
    {"glm4_moe", "glm4moe"},
    {"gpt_neox", "gptneox"},
    {"gpt_oss", "gpt-oss"},
    {"ministral3", "mistral3"},
    {"mistral mixtral", "llama"},
    {"olmo3", "olmo2"},
    {"qwen2_5_vl", "qwen2"},
    {"qwen3_5 qwen3_5_text", "qwen35"},
    {"qwen3_5_moe qwen3_5_moe_text", "qwen35moe"},
    {"qwen3_moe", "qwen3moe"},
    {"qwen3_next", "qwen3next"},
    {"qwen3_vl", "qwen3"},
});

std::string_view target_name(const Architecture& model) {
  const bool has_experts = !model.sublayers<Moe>().empty();
  if (model.family == "nemotron_h" && has_experts) return "nemotron_h_moe";
  if (model.family == "granitemoehybrid") {
    if (model.has_recurrent_layers()) return "granitehybrid";
    return has_experts ? "granitemoe" : "granite";
  }
  for (const auto& [families, name] : renamed_families) {
    if (is_among(model.family, families)) return name;
  }
  return model.family;
}

}  // namespace

const Target& target_for(const Architecture& model) {
  const auto* target = std::ranges::find(targets, target_name(model), &Target::name);
  if (target == targets.end())
    reject("llama.cpp does not run the {} family.\nExport a folder, and run it with `weft serve`.",
           model.family);
  return *target;
}

}  // namespace weft::gguf
