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
  bool is_recurrent = false;  ///< the model's `mixer` takes the place of attention

  auto operator<=>(const LayerKind&) const = default;
};

/// The names of a block's norms, as in `Branch`.
struct BlockNorms {
  std::string before_attention;
  std::string after_attention;
  std::string before_mlp;
  std::string after_mlp;
};

/// A model whose every block is attention or another mixer, and then an MLP or an MoE. A family
/// fills it in and calls `build`. A family with other sublayers puts them in the result's `blocks`.
struct Transformer : Architecture {
  Architecture build() const;

  std::vector<LayerKind> layer_kinds;
  AttentionConfig attention;
  MlpConfig mlp;
  MoeConfig moe;
  std::optional<MlpConfig> shared_expert;  ///< runs beside the experts, on every token
  std::shared_ptr<const Sublayer> mixer;
  BlockNorms norms;
  bool parallel = false;  ///< the MLP runs beside attention, not after it
  double residual_scale = 1;
};

/// Sets the number of layers, and makes them all identical.
void read_layers(Transformer& model, const ConfigReader& config, const std::string& key,
                 int64_t fallback);

Activation read_activation(const ConfigReader& config, const std::string& key,
                           const std::string& fallback);

/// The size of a convolution's kernel.
int64_t read_taps(const ConfigReader& config, const std::string& key, int64_t fallback);

/// `sliding_window`, which null turns off.
std::optional<int64_t> read_window(const ConfigReader& config, const Json& fallback);

/// Gives the window to the layers that `layer_types` names or, without that field, `slides` picks.
/// Those layers use the last of the model's rotaries.
void read_layer_types(Transformer& model, const ConfigReader& config, std::optional<int64_t> window,
                      const std::function<bool(int64_t layer)>& slides);

/// A list with one of the `known` names for each layer, or an empty list if it is absent.
std::vector<std::string> read_layer_list(const Transformer& model, const ConfigReader& config,
                                         const std::string& key,
                                         const std::vector<std::string>& known);

/// Makes the layers recurrent that `layer_types` calls `recurrent` or, without that field,
/// `is_recurrent` picks.
void read_recurrent_layers(Transformer& model, const ConfigReader& config,
                           const std::string& recurrent, const std::string& attention,
                           const std::function<bool(int64_t layer)>& is_recurrent);

/// Reads the number of experts and top-k from these fields. The experts are `model.mlp` with
/// another width, and are called as in most families.
void read_experts(Transformer& model, const ConfigReader& config, const std::string& count_key,
                  int64_t width, const std::string& active_key = "num_experts_per_tok");

/// For routers that have Mixtral's load-balancing loss.
void read_load_balancing(Transformer& model, const ConfigReader& config);

/// DeepSeek-V3's router. Call `read_experts` first.
void read_sigmoid_router(Transformer& model, const ConfigReader& config);

/// `model.mlp` with another width, and with its modules under `prefix`.
MlpConfig mlp_named(const Transformer& model, const std::string& prefix, int64_t width);

/// Where a family keeps its RoPE fields, and their defaults.
struct RotaryFields {
  std::string theta_key = "rope_theta";
  double theta = 10000;
  std::string fraction_key;  ///< empty where the whole head is rotated
  double fraction = 1;
  std::string layer_type;  ///< set if `rope_parameters` has one object per layer type
  bool takes_rope_scaling = true;
  bool is_scaled = true;          ///< false takes only theta, whatever the scaling
  bool yarn_is_longrope = false;  ///< an old name in Phi-3's configs, as is "su"
};

/// The object with RoPE's type and its other fields.
ConfigReader rotary_section(const ConfigReader& config, const RotaryFields& fields = {});

/// For a family whose RoPE is scaled by default.
ConfigReader with_default_rotary(const ConfigReader& config, const Json& rope);

/// From rope_parameters, or from rope_theta and rope_scaling as transformers 4 writes them.
Rotary read_rotary(const ConfigReader& config, const Transformer& model,
                   const RotaryFields& fields = {});

}  // namespace weft::families
