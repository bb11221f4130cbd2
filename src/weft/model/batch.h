#pragma once

#include <span>

#include "weft/base/random.h"
#include "weft/kernels/kernels.h"
#include "weft/mesh/pod.h"
#include "weft/model/shared_prefixes.h"

namespace weft {

/// The sp rank that a batch is for. Tokens are dealt to the ranks round-robin, so each has early
/// and late tokens of every example, and causal attention costs them all the same.
struct SequenceShard {
  int index = 0;
  int count = 1;
  /// Each rank gets one run of consecutive tokens instead, for recurrent layers. No prefix may be
  /// shared.
  bool is_run = false;
};

/// Some consecutive examples of a batch with shared prefixes, on one sequence shard.
struct ExampleGroup {
  Range added;  ///< the batch's tokens that no earlier example has
  TokenPositions added_places;
  Tensor tokens;  ///< [tokens]: the batch's indices of all their tokens, example by example
  TokenPositions places;
};

/// [sequence shards][groups]. Written out in full, a group has at most `group_size_factor` times
/// the batch's tokens, which bounds the memory for attention's keys.
using ExampleGroups = std::vector<std::vector<ExampleGroup>>;
inline constexpr int64_t group_size_factor = 2;

/// One sequence shard of a row of examples, concatenated without padding. It may be empty. A shared
/// prefix is there only once, in the segment of the first example that has it.
struct Batch {
  Tensor tokens;  ///< [rows, tokens]
  TokenPositions places;
  std::vector<TokenPositions> shards;  ///< the `places` of every shard, this one included
  std::shared_ptr<const ExampleGroups> example_groups;  ///< null if no prefix is shared

  Tensor targets;          ///< [targets]: the labels of all examples
  Tensor target_segments;  ///< [targets]

  // A target inside a shared prefix goes through the output head only once.
  Tensor predictors;    ///< [head rows]: the flat indices of the tokens that reach the head
  Tensor head_targets;  ///< [head rows]
  Tensor head_rows;     ///< [targets]: the row of each target; undefined if each has its own

  std::vector<int64_t> lengths;  ///< of each segment, over all shards, with cached tokens
  Tensor dropout_keys;           ///< [rows × tokens]; undefined without LoRA dropout or NEFTune
  Tensor noise_sizes;  ///< [rows × tokens]: the most that NEFTune adds to each of a token's values

  /// Takes one value per target, and zeroes those whose target is `no_target`.
  Tensor where_targets(const Tensor& values) const;

  /// Copies the batch from the host to the device, asynchronously.
  Batch to(at::Device device, const Pod* pod = nullptr) const;
};

/// Each side of a pair is a segment. `first_position` is for an example that continues from a
/// key-value cache.
Batch make_batch(std::span<const ExampleView> examples, SequenceShard shard,
                 const PrefixSharing& sharing = {}, int64_t first_position = 0);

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

/// For each token, alpha ÷ √(its example's length × the hidden size).
Tensor neftune_sizes(const Batch& batch, double alpha, int64_t hidden);

}  // namespace weft
