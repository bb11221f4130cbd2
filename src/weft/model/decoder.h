#pragma once

#include <deque>

#include "weft/kernels/streams.h"
#include "weft/model/batch.h"
#include "weft/model/sharing.h"
#include "weft/model/sublayer.h"
#include "weft/model/trainable_tokens.h"
#include "weft/model/weight_table.h"

namespace weft {

struct DecoderOptions {
  Computation computation;
  WeightStorage weight_storage;
  SplitsByName storage;
};

/// The decoder that all model families share, with this rank's pieces of its weights. The caller
/// runs its stages in order, each while that stage's group of weights is gathered. The residual
/// stream between them is [rows, tokens, hidden], in float32.
class Decoder {
 public:
  /// The weights' values are undefined until they are loaded or initialized.
  Decoder(Architecture model, const Mesh& mesh, const Kernels& kernels,
          const DecoderOptions& options);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  const Architecture& architecture() const { return model_; }
  const WeightTable& table() const { return table_; }
  const Kernels& kernels() const { return kernels_; }
  const Mesh& mesh() const { return mesh_; }
  at::Device device() const { return kernels_.device(); }
  /// For weights that are kept on the host.
  const HostOffloader& offloader() const { return offloader_; }
  DType compute_type() const { return computation_.type; }
  DType reduce_type() const { return computation_.reduce_type; }

  Weight& weight(size_t place) { return weights_[place]; }
  std::vector<Parameter> parameters() const;
  /// The parameters that `saved_tensors` lists.
  std::vector<Parameter> saved_parameters() const;
  bool is_frozen(const WeightGroup& group) const;
  /// If so, the block's backward pass can run even though its input needs no gradient.
  bool has_frozen_norms(int64_t layer) const;

  /// Call after writing to the parameters, so that their replicas are refreshed.
  void note_change();
  /// The same for the trainable ones alone, so that frozen ones are not sent again.
  void note_change_of_trainable();

  /// Initializes every weight randomly, as the family does in transformers.
  void initialize(uint64_t seed);

  std::vector<RopeCosSin> rope_for(const Batch& batch) const;
  PassContext pass_context(const Batch& batch) const {
    return pass_context(batch, rope_for(batch));
  }
  PassContext pass_context(const Batch& batch, std::vector<RopeCosSin> rope) const;

  Tensor embed(const Batch& batch) const;
  /// Needs the embeddings' gradients, but not their values.
  void embed_backward(const Batch& batch, const Tensor& gradient) const;

  /// A cache is for generation, which has no backward pass.
  Residual run_block(int64_t layer, const Residual& input, const PassContext& context,
                     const BlockCache* cache = nullptr) const;

  /// The output head's input, [predictors, hidden], for the tokens at those flat indices, or for
  /// all tokens if `predictors` is undefined.
  Tensor final_hidden(const Tensor& residual, const Tensor& predictors) const;

  /// This rank's vocab rows of the head, and the callbacks that combine results along tp.
  HeadInput head_input(const Tensor& hidden, const Tensor& targets, int64_t chunk) const;

  /// `Kernels::cross_entropy`, which also adds to the gradient of the head or of its trainable
  /// tokens.
  HeadGradient cross_entropy(const HeadInput& head, const Tensor& token_weights) const;

  /// This rank's vocab rows of the head, or all of a classifier's.
  Tensor head_weight() const;
  /// The same, in a dtype that the kernels' matmuls take.
  Tensor head_for_matmuls() const;
  /// Undefined if the head is frozen.
  Tensor head_gradient() const { return weights_[table_.head].gradient(); }
  Range vocab_rows() const { return vocab_rows_; }

  /// Adds to the gradient of the head or of its trainable tokens. `gradient` is that of the logits
  /// of this rank's first vocab rows, in the compute dtype.
  void add_head_gradient(const Tensor& gradient, const Tensor& hidden) const;

  /// Collective along tp. The float32 logits of the whole vocabulary for `final_hidden`.
  Tensor logits(const Tensor& hidden, const Tensor& head) const;

 private:
  /// The token embedding's rows for some tokens, and a mask of those on other tp ranks.
  struct Lookup {
    Tensor rows;
    Tensor elsewhere;
  };

  Lookup look_up(const Tensor& tokens) const;

  Architecture model_;
  WeightTable table_;
  Mesh mesh_;
  const Kernels& kernels_;
  Computation computation_;
  Range vocab_rows_;  ///< this rank's part of the vocabulary
  std::deque<Weight> weights_;
  Ops ops_;
  Ops decoding_ops_;
  HostOffloader offloader_;
  Tensor alibi_slopes_;
  std::optional<TrainableTokens> embedding_tokens_;
  std::optional<TrainableTokens> head_tokens_;
};

}  // namespace weft
