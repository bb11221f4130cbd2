#include "weft/model/families/families.h"

#include <cmath>
#include <map>
#include <ranges>

#include <fmt/ranges.h>

namespace weft {
namespace {

// Far above any real model's, and low enough that the table of weights fits in memory.
constexpr int64_t most_layers = 4096;
constexpr int64_t most_experts = 4096;

template <typename Value>
Value choose(const ConfigReader& config, const std::string& key, const std::string& name,
             const std::map<std::string, Value>& known) {
  const auto found = known.find(name);
  if (found == known.end()) {
    config.refuse(
        key, fmt::format("one that weft knows: {}", fmt::join(known | std::views::keys, ", ")));
  }
  return found->second;
}

}  // namespace

Architecture read_architecture(const ConfigReader& config) {
  using Family = Architecture (*)(const ConfigReader&);
  const std::string name = config.text("model_type", "");
  const auto family = choose<Family>(config, "model_type", name,
                                     {{"falcon", families::falcon},
                                      {"gemma", families::gemma},
                                      {"gemma2", families::gemma2},
                                      {"gemma3_text", families::gemma3},
                                      {"gpt2", families::gpt2},
                                      {"gpt_neox", families::gpt_neox},
                                      {"llama", families::llama},
                                      {"mistral", families::mistral},
                                      {"mixtral", families::mixtral},
                                      {"phi3", families::phi3},
                                      {"qwen2", families::qwen2},
                                      {"qwen3", families::qwen3},
                                      {"qwen3_moe", families::qwen3_moe}});
  config.require("quantization_config", nullptr);
  config.require("is_causal", true);
  config.require("use_bidirectional_attention", false);
  Architecture model = family(config);
  model.family = name;
  return model;
}

int64_t Architecture::context_length() const {
  if (rotaries.empty()) return positions;
  const Rotary& rotary = rotaries.front();
  const double scaled = std::min(rotary.unscaled_positions * rotary.factor, 1e15);
  return std::max<int64_t>(positions, std::llround(scaled));
}

Activation families::read_activation(const ConfigReader& config, const std::string& key,
                                     const std::string& fallback) {
  return choose<Activation>(config, key, config.text(key, fallback),
                            {{"gelu", Activation::gelu},
                             {"gelu_fast", Activation::gelu_tanh},
                             {"gelu_new", Activation::gelu_tanh},
                             {"gelu_pytorch_tanh", Activation::gelu_tanh},
                             {"relu", Activation::relu},
                             {"silu", Activation::silu},
                             {"swish", Activation::silu}});
}

void families::read_layers(Architecture& model, const ConfigReader& config, const std::string& key,
                           int64_t fallback) {
  model.layers = config.size(key, fallback);
  if (model.layers > most_layers) config.refuse(key, fmt::format("at most {}", most_layers));
  model.layer_kinds.resize(model.layers);
}

std::optional<int64_t> families::read_window(const ConfigReader& config, const Json& fallback) {
  const ConfigReader filled = config.with_defaults({{"sliding_window", fallback}});
  if (!filled.has("sliding_window")) return std::nullopt;
  return filled.size("sliding_window");
}

void families::read_layer_types(Architecture& model, const ConfigReader& config,
                                std::optional<int64_t> window,
                                const std::function<bool(int64_t)>& slides) {
  const Json types = config.list(
      "layer_types",
      [](const Json& type) { return type == "full_attention" || type == "sliding_attention"; },
      "full_attention and sliding_attention");
  if (config.has("layer_types") && std::ssize(types) != model.layers) {
    config.refuse("layer_types", fmt::format("one for each of the {} layers", model.layers));
  }
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    if (types.empty() ? !slides(layer) : types[layer] == "full_attention") continue;
    model.layer_kinds[layer].window = window;
    model.layer_kinds[layer].rotary = model.rotaries.size() - 1;
  }
}

void families::read_routing(MoeConfig& moe, const ConfigReader& config, int64_t usual_active) {
  if (moe.experts > most_experts) {
    config.refuse("num_local_experts", fmt::format("at most {}", most_experts));
  }
  moe.active = config.size("num_experts_per_tok", usual_active);
  if (moe.active > moe.experts) {
    config.refuse("num_experts_per_tok", fmt::format("at most the {} experts", moe.experts));
  }
  moe.balance_weight = config.number("router_aux_loss_coef", 0.001);
  moe.wants_balance = config.flag("output_router_logits", false);
}

}  // namespace weft
