#pragma once

#include <functional>

#include "weft/model/architecture.h"
#include "weft/model/config_reader.h"

/// A family fills in the description from a config.json, with transformers' defaults.
namespace weft::families {

Architecture falcon(const ConfigReader& config);
Architecture gemma(const ConfigReader& config);
Architecture gemma2(const ConfigReader& config);
Architecture gemma3(const ConfigReader& config);
Architecture gpt2(const ConfigReader& config);
Architecture gpt_neox(const ConfigReader& config);
Architecture llama(const ConfigReader& config);
Architecture mistral(const ConfigReader& config);
Architecture mixtral(const ConfigReader& config);
Architecture phi3(const ConfigReader& config);
Architecture qwen2(const ConfigReader& config);
Architecture qwen3(const ConfigReader& config);
Architecture qwen3_moe(const ConfigReader& config);

/// Llama but for its activation, biases and rotary positions, which the caller fills in.
Architecture llama_base(const ConfigReader& config);

Activation read_activation(const ConfigReader& config, const std::string& key,
                           const std::string& fallback);

/// Sets the number of layers, and makes them all plain.
void read_layers(Architecture& model, const ConfigReader& config, const std::string& key,
                 int64_t fallback);

/// `sliding_window`, which null turns off.
std::optional<int64_t> read_window(const ConfigReader& config, const Json& fallback);

/// Gives the window to the layers that `layer_types` names or, without that field, the rule picks.
/// They turn by the last of the model's rotaries.
void read_layer_types(Architecture& model, const ConfigReader& config,
                      std::optional<int64_t> window,
                      const std::function<bool(int64_t layer)>& slides);

/// The fields that mixtures of experts have in common, after the number of experts.
void read_routing(MoeConfig& moe, const ConfigReader& config, int64_t usual_active);

/// Where a family keeps its rotary fields, and what they are if it does not.
struct RotaryFields {
  std::string theta_key = "rope_theta";
  double theta = 10000;
  std::string fraction_key;  ///< empty where the whole head turns
  double fraction = 1;
  std::string layer_type;  ///< where `rope_parameters` has an object for each
  bool takes_rope_scaling = true;
  bool yarn_is_longrope = false;  ///< an old name in Phi-3's configs, as is "su"
};

/// From rope_parameters, or from rope_theta and rope_scaling as transformers 4 writes them.
Rotary read_rotary(const ConfigReader& config, const Architecture& model,
                   const RotaryFields& fields = {});

}  // namespace weft::families
