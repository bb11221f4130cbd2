#pragma once

#include "weft/generate/paged_cache.h"
#include "weft/passes/weight_prefetcher.h"

namespace weft {

/// Consecutive tokens of one sequence. Its entry has pages for them, and holds those before them.
struct Chunk {
  std::span<const int32_t> tokens;
  int64_t first_position;
  int64_t text_length;  ///< for RoPE that depends on it
  const CacheEntry* entry;
};

/// Runs the decoder on a cache. It uses the weights that training uses, and keeps all of them
/// gathered while it exists. Constructing it is collective, and its passes are collective along tp
/// and ep.
class ModelRunner {
 public:
  ModelRunner(Decoder& decoder, const PagedCache& cache);

  /// Adds the chunks to the cache, and returns the residual stream of all their tokens.
  Tensor prefill(std::span<const Chunk> chunks) const;

  /// The float32 logits that follow some tokens of that residual stream.
  Tensor logits(const Tensor& residual, Range tokens) const;

  /// Adds one token of each sequence, and returns the float32 logits of the tokens that follow.
  Tensor decode(std::span<const Chunk> chunks);

  /// Serves this rank's experts to the other ep ranks, until they have all called this too.
  void serve_experts() const { join_ep_ranks(Pass::none); }

 private:
  enum class Pass { none, decode, prefill };

  /// The sizes of a decoding pass. A CUDA graph's are rounded up, so that few graphs serve all.
  struct DecodeShape {
    auto operator<=>(const DecodeShape&) const = default;

    int64_t sequences;
    int64_t pages;
  };

  struct Graph {
    Tensor run(const Tensors& given) const;

    Tensors inputs;
    Tensor output;
    std::function<void()> replay;
  };

  /// Takes part in the other ep ranks' passes, with padding, until it is time for the wanted one.
  void join_ep_ranks(Pass wanted) const;
  Tensor run_prefill(std::span<const Chunk> chunks) const;
  Tensor run_blocks(Batch batch, std::vector<RopeCosSin> rope, const CacheSlots& slots) const;

  /// All that varies between decoding passes of one shape, on the device.
  Tensors decode_inputs(std::span<const Chunk> chunks, DecodeShape shape) const;
  Tensor decode_hidden(const Tensors& inputs, DecodeShape shape) const;

  /// Null, from then on, if a graph cannot be captured or gives another result.
  const Graph* graph_for(DecodeShape shape);
  Graph capture(DecodeShape shape) const;

  const Decoder& decoder_;
  const PagedCache& cache_;
  WeightPrefetcher prefetcher_;
  Tensor head_;
  bool uses_graphs_;
  std::map<DecodeShape, Graph> graphs_;
};

}  // namespace weft
