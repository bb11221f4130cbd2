#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "weft/kernels/kernels.h"
#include "weft/mesh/axes.h"
#include "weft/model/adapter.h"
#include "weft/model/quantization.h"
#include "weft/model/rotary.h"

namespace weft {

class ConfigReader;
class Sublayer;

/// Hugging Face's names for the modules outside the blocks. A tensor's name is its module's, then
/// ".weight" or ".bias". The name of a module that the model lacks is empty.
struct ModuleNames {
  std::string base;  ///< the prefix of all but the head; some checkpoints leave it out
  std::string token_embedding;
  std::string position_embedding;
  std::string blocks;  ///< followed by the layer's number
  std::string final_norm;
  std::string head = "lm_head";
  std::vector<std::string> buffers;  ///< suffixes of stored tensors that are not weights
  /// The starts of names that files may have in place of these: weft's, then the file's.
  std::vector<std::pair<std::string, std::string>> aliases;
  /// The starts of the names of tensors that are copied to the output, such as a vision tower.
  std::vector<std::string> copied;

  /// A file's name for a tensor, with any alias undone.
  std::string own_name(const std::string& stored) const;
};

/// One residual branch: residual += scale × output_norm(sublayer(input_norm(residual))).
/// The norms are names within the block, and empty if there is no such norm.
struct Branch {
  std::string input_norm;
  std::shared_ptr<const Sublayer> sublayer;
  std::string output_norm;
  double scale = 1;
  /// Reads the residual stream without the previous branch's output, as GPT-NeoX's MLP does. With
  /// no `input_norm` it reuses the previous branch's input.
  bool is_parallel = false;
  double input_scale = 1;    ///< multiplies the sublayer's input
  std::string stream_scale;  ///< a buffer that then multiplies the whole residual stream
};

/// One decoder layer, usually attention and then an MLP.
using Block = std::vector<Branch>;

/// Everything that the decoder needs to know about a model.
struct Architecture {
  std::string family;
  int64_t vocabulary;
  int64_t hidden;
  int64_t positions;
  std::vector<Block> blocks;

  NormKind norm;
  double norm_epsilon;
  float norm_offset = 0;  ///< added to a norm's weight

  std::vector<Rotary> rotaries;     ///< attention layers refer to these by index
  std::vector<float> alibi_slopes;  ///< one for each head, or none
  /// Whether generation rebuilds its cache once the text is longer than RoPE's `short_length`.
  bool rereads_long_text = false;
  /// Its activations may be too large for bfloat16's precision, so `dtype` auto is float32.
  bool needs_float32 = false;

  double embedding_scale = 1;
  bool scales_inside_embedding = false;  ///< in transformers, and so before NEFTune's noise
  double logit_scale = 1;
  std::optional<double> logit_soft_cap;
  bool tied_head;
  /// This token's embedding gets no gradient, as with torch's padding_idx.
  std::optional<int64_t> padding_token;

  /// Above 0 for a classifier or a reward model, whose head gives that many scores for a text.
  int64_t classes = 0;
  /// A classifier reads a text's last token that is not this one, as in transformers.
  std::optional<int64_t> classifier_pad_token;

  double router_aux_loss_coef = 0;
  bool output_router_logits = false;  ///< whether the config turns the load-balancing loss on

  double initial_deviation;
  double initial_residual_deviation;  ///< for the linears that add into the residual stream

  ModuleNames names;
  bool transposed_linears = false;  ///< a block's matrices are stored as [in, out]

  bool is_wrapped =
      false;  ///< the text model of a checkpoint that also has towers for images or audio
  Quantization quantization;

  Adapter adapter;  ///< not from config.json

  int64_t layers() const { return std::ssize(blocks); }
  bool is_classifier() const { return classes > 0; }
  bool has_learned_positions() const { return !names.position_embedding.empty(); }

  /// The longest text that the model is meant for: `positions`, or more with RoPE scaling.
  int64_t context_length() const;

  /// Whether all its sublayers can be split along that axis.
  bool supports(Axis axis) const;
  bool has_recurrent_layers() const;

  /// The sublayers of one class in the model's order. Identical layers share one object.
  template <typename Kind>
  std::vector<const Kind*> sublayers() const {
    std::vector<const Kind*> found;
    for (const Block& block : blocks) {
      for (const Branch& branch : block) {
        if (const auto* own = dynamic_cast<const Kind*>(branch.sublayer.get()))
          found.push_back(own);
      }
    }
    return found;
  }
};

/// Describes the model of a config.json, by its "model_type".
Architecture read_architecture(const ConfigReader& config);

}  // namespace weft
