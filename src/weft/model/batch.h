#pragma once

#include <span>

#include "weft/base/random.h"
#include "weft/kernels/kernels.h"
#include "weft/mesh/pod.h"

namespace weft {

/// A tokenized dataset row. Labels are unshifted, with `no_target` where there is no loss.
struct ExampleView {
  std::span<const int32_t> ids;
  std::span<const int32_t> labels;
  /// Above 0 for a preference pair: where the rejected example starts, after the chosen one.
  int64_t rejected = 0;

  /// The example itself, or the chosen and rejected examples of a pair.
  std::vector<ExampleView> sides() const;

  /// The number of tokens with a loss. Labels are shifted, so the first never counts.
  int64_t targets() const;
};

/// The sp rank that a batch is for. Tokens are dealt to the ranks round-robin, so each has early
/// and late tokens of every example, and causal attention costs them all the same.
struct SequenceShard {
  int index = 0;
  int count = 1;
};

/// One sequence shard of a row of examples, concatenated without padding. It may be empty.
struct Batch {
  Tensor tokens;  ///< [rows, tokens]
  TokenPositions places;
  std::vector<TokenPositions> shards;  ///< the `places` of every shard, this one included
  Tensor predictors;  ///< [targets]: the flat indices of the tokens that reach the output head
  Tensor targets;     ///< [targets]: the label of each predictor
  std::vector<int64_t> lengths;  ///< of each segment, over all shards, with cached tokens
  Tensor dropout_keys;           ///< [rows × tokens]; undefined without LoRA dropout

  /// The segment of each target.
  Tensor target_segments() const { return rows_at(places.segments.flatten(), predictors); }
  /// Takes one value per target, and zeroes those whose target is `no_target`.
  Tensor where_targets(const Tensor& values) const;

  /// Copies the batch from the host to the device, asynchronously.
  Batch to(at::Device device, const Pod* pod = nullptr) const;
};

/// Each side of a pair is a segment. `first_position` is for an example that continues from a
/// key-value cache.
Batch make_batch(std::span<const ExampleView> examples, SequenceShard shard,
                 int64_t first_position = 0);

/// The sizes that all batches of a compiled step have.
struct StaticShape {
  int shards;
  int64_t tokens;    ///< in one sequence shard
  int64_t segments;  ///< an even number, two more than any batch needs
  int64_t longest;   ///< no segment has more tokens
};

/// All sequence shards of several rows as one batch, for an XLA pod. Segment ids continue from row
/// to row, and padding has the last id. There are no predictors: each token has a target, or
/// `no_target`. `shards[i]` has, for each shard, the positions of the shard i steps further round
/// the ring.
Batch make_padded_batch(const std::vector<std::vector<ExampleView>>& rows,
                        const StaticShape& static_shape);

/// A dropout key for each token, from its example's dataset index and its position in the example.
/// The dropout mask therefore does not depend on the mesh or the micro-batch size.
Tensor dropout_keys(const Batch& batch, std::span<const int64_t> examples, RandomKey key);

}  // namespace weft
