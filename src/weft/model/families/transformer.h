#pragma once

#include <functional>

#include "weft/model/config_reader.h"
#include "weft/model/layers/moe.h"
#include "weft/model/layers/self_attention.h"

namespace weft::families {

/// How one layer of a `Transformer` differs from the others.
struct LayerKind {
  std::optional<int64_t> window;
  std::optional<size_t> rope = 0;  ///< an index into the model's `rotaries`, if it has any
  int64_t attention_scale_divisor = 1;
  bool has_experts = false;

  auto operator<=>(const LayerKind&) const = default;
};

/// The names of a block's norms, as in `Branch`.
struct BlockNorms {
  std::string before_attention;
  std::string after_attention;
  std::string before_mlp;
  std::string after_mlp;
};

/// A model whose every block is attention and then an MLP or an MoE. A family fills it in and calls
/// `build`. A family with other sublayers puts them in the result's `blocks`.
struct Transformer : Architecture {
  Architecture build() const;

  std::vector<LayerKind> layer_kinds;
  AttentionConfig attention;
  MlpConfig mlp;
  MoeConfig moe;
  BlockNorms norms;
  bool parallel = false;  ///< the MLP runs beside attention, not after it
  double residual_scale = 1;
};

/// Sets the number of layers, and makes them all identical.
void read_layers(Transformer& model, const ConfigReader& config, const std::string& key,
                 int64_t fallback);

Activation read_activation(const ConfigReader& config, const std::string& key,
                           const std::string& fallback);

/// `sliding_window`, which null turns off.
std::optional<int64_t> read_window(const ConfigReader& config, const Json& fallback);

/// Gives the window to the layers that `layer_types` names or, without that field, `slides` picks.
/// Those layers use the last of the model's rotaries.
void read_layer_types(Transformer& model, const ConfigReader& config, std::optional<int64_t> window,
                      const std::function<bool(int64_t layer)>& slides);

/// The fields that MoE families have in common. Set the number of experts first.
void read_routing(Transformer& model, const ConfigReader& config, int64_t usual_active);

/// Where a family keeps its RoPE fields, and their defaults.
struct RotaryFields {
  std::string theta_key = "rope_theta";
  double theta = 10000;
  std::string fraction_key;  ///< empty where the whole head is rotated
  double fraction = 1;
  std::string layer_type;  ///< set if `rope_parameters` has one object per layer type
  bool takes_rope_scaling = true;
  bool yarn_is_longrope = false;  ///< an old name in Phi-3's configs, as is "su"
};

/// From rope_parameters, or from rope_theta and rope_scaling as transformers 4 writes them.
Rotary read_rotary(const ConfigReader& config, const Transformer& model,
                   const RotaryFields& fields = {});

}  // namespace weft::families
