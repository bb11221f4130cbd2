#pragma once

#include <deque>

#include "weft/kernels/streams.h"
#include "weft/model/batch.h"
#include "weft/model/sharing.h"
#include "weft/model/sublayer.h"
#include "weft/model/trainable_tokens.h"
#include "weft/model/weight_table.h"

namespace weft {

/// One for each branch of a block.
using BlockCache = std::vector<std::unique_ptr<LayerCache>>;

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

  Weight& weight(size_t place) { return weights_[place]; }
  std::vector<Parameter> parameters() const;
  /// The parameters that `saved_tensors` lists.
  std::vector<Parameter> saved_parameters() const;
  bool is_frozen(const WeightGroup& group) const;
  /// If so, the block's backward pass can run even though its input needs no gradient.
  bool has_frozen_norms(int64_t layer) const;

  /// Call after writing to the parameters, so that their replicas are refreshed.
  void note_change();

  /// Initializes every weight randomly, as the family does in transformers.
  void initialize(uint64_t seed);

  PassContext pass_context(const Batch& batch) const;

  Tensor embed(const Batch& batch) const;
  /// Needs the embeddings' gradients, but not their values.
  void embed_backward(const Batch& batch, const Tensor& gradient) const;

  /// A cache is for generation, which has no backward pass.
  Residual run_block(int64_t layer, const Residual& input, const PassContext& context,
                     const BlockCache* cache = nullptr) const;

  /// For a sequence of at most `capacity` tokens, on a mesh without tp.
  BlockCache make_cache(int64_t layer, int64_t capacity) const;

  /// The output head's input, [predictors, hidden], for the tokens at those flat indices, or for
  /// all tokens if `predictors` is undefined.
  Tensor final_hidden(const Tensor& residual, const Tensor& predictors) const;

  /// This rank's vocab rows of the head, and the callbacks that combine results along tp.
  HeadInput head_input(const Tensor& hidden, const Tensor& targets, int64_t chunk) const;

  /// `Kernels::cross_entropy`, which also adds to the gradient of the head or of its trainable
  /// tokens.
  HeadGradient cross_entropy(const HeadInput& head, const Tensor& token_weights) const;

  /// The float32 logits for one token's `final_hidden`, on a mesh without tp.
  Tensor logits(const Tensor& hidden) const;

 private:
  /// The token embedding's rows for some tokens, and a mask of those on other tp ranks.
  struct Lookup {
    Tensor rows;
    Tensor elsewhere;
  };

  Tensor head_weight() const;
  Lookup look_up(const Tensor& tokens) const;

  Architecture model_;
  WeightTable table_;
  Mesh mesh_;
  const Kernels& kernels_;
  Computation computation_;
  Range vocab_rows_;  ///< this rank's part of the vocabulary
  std::deque<Weight> weights_;
  Ops ops_;
  HostOffloader offloader_;
  Tensor alibi_slopes_;
  std::optional<TrainableTokens> embedding_tokens_;
  std::optional<TrainableTokens> head_tokens_;
};

}  // namespace weft
