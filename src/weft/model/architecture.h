#pragma once

#include <optional>
#include <string>
#include <vector>

#include "weft/kernels/kernels.h"
#include "weft/model/adapter.h"
#include "weft/model/rotary.h"

namespace weft {

class ConfigReader;

struct MlpNames {
  std::vector<std::string> input;  ///< one module, or gate and up
  std::string output;
};

/// Hugging Face's module names. A tensor's name is its module's, then ".weight" or ".bias".
/// A module that the model lacks has no name.
struct ModuleNames {
  std::string base;  ///< stands before all but the head; some checkpoints leave it out
  std::string token_embedding;
  std::string position_embedding;
  std::string blocks;  ///< followed by the layer's number
  std::string attention_norm;
  std::vector<std::string> qkv;  ///< one fused module, or three
  std::string query_norm;        ///< of each head, before it is turned
  std::string key_norm;
  std::string attention_output;
  std::string attention_output_norm;  ///< of the branch, before it joins the stream
  std::string mlp_norm;               ///< without it, the MLP has attention's input
  MlpNames mlp;
  std::string mlp_output_norm;
  std::string router;
  std::string experts;  ///< followed by the expert's number
  MlpNames expert;
  std::string final_norm;
  std::string head = "lm_head";
  std::vector<std::string> buffers;  ///< endings of stored tensors that are no weights
};

/// What may differ from layer to layer.
struct LayerKind {
  std::optional<int64_t> window;  ///< the positions that a token sees, its own included
  size_t rotary = 0;              ///< which of the model's, if it has any
  bool has_experts = false;
};

/// MLPs of which a router picks some for each token.
struct MoeConfig {
  int64_t experts = 0;
  int64_t active = 0;
  int64_t width = 0;
  bool shares_sum_to_one = true;
  double balance_weight = 0;
  bool wants_balance = false;  ///< whether the config turns the balance loss on
};

/// All that the one decoder needs to know of a model.
struct Architecture {
  std::string family;

  int64_t vocabulary;
  int64_t hidden;
  int64_t layers;
  int64_t heads;
  int64_t kv_heads;
  int64_t head_dim;
  int64_t mlp_width;
  int64_t positions;
  std::vector<LayerKind> layer_kinds;

  NormKind norm;
  double norm_epsilon;
  float norm_offset = 0;  ///< added to a norm's weight
  Activation activation;
  bool gated;
  bool parallel = false;  ///< the MLP runs beside attention, not after it
  bool qkv_bias = false;
  bool attention_output_bias = false;
  bool mlp_bias = false;
  MoeConfig moe;

  double attention_scale;
  bool scale_by_inverse_layer = false;
  std::optional<double> attention_soft_cap;
  std::vector<Rotary> rotaries;
  std::vector<float> alibi_slopes;  ///< one for each head, or none
  /// Whether generating reads the whole text again once it passes the rotary's `short_length`.
  bool rereads_long_text = false;
  /// Its activations may be too large for bfloat16's precision, so `dtype` auto is float32.
  bool needs_float32 = false;

  double embedding_scale = 1;
  std::optional<double> logit_soft_cap;
  bool tied_head;
  /// Looking this token up gives its embedding no gradient, as with torch's padding_idx.
  std::optional<int64_t> padding_token;

  double initial_deviation;
  double initial_residual_deviation;  ///< for the products that add into the residual stream

  ModuleNames names;
  bool transposed_linears = false;  ///< a block's matrices are stored as [in, out]
  int64_t qkv_groups = 1;  ///< a fused module holds so many runs of q, k and v, one after another

  Adapter adapter;  ///< no config.json has one

  bool has_learned_positions() const { return !names.position_embedding.empty(); }

  /// The longest text that the model is meant for: its positions, or what a scaling makes of them.
  int64_t context_length() const;
};

/// Describes the model of a config.json, by its "model_type".
Architecture read_architecture(const ConfigReader& config);

}  // namespace weft
