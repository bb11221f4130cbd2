#pragma once

#include <span>

#include "weft/base/random.h"
#include "weft/kernels/kernels.h"
#include "weft/mesh/pod.h"

namespace weft {

/// A row of the data set. Labels are unshifted, with `no_target` where there is no loss.
struct ExampleView {
  std::span<const int32_t> ids;
  std::span<const int32_t> labels;
  /// Above 0 for a preference pair: where the rejected example starts, after the chosen one.
  int64_t rejected = 0;

  /// Itself, or the two of a pair.
  std::vector<ExampleView> sides() const;

  /// After the shift, so the first label never counts.
  int64_t targets() const;
};

/// Which of the ranks along sp a batch is for. They take its tokens in turn, so that each has early
/// and late ones of every example, and causal attention costs them all the same.
struct SequenceShard {
  int index = 0;
  int count = 1;
};

/// A stripe of one row of examples, which are laid end to end with no padding. It may be empty.
struct Batch {
  Tensor tokens;  ///< [rows, tokens]
  TokenPositions places;
  std::vector<TokenPositions> shards;  ///< the places of all, this one included
  Tensor predictors;  ///< [targets]: the flat indices of the tokens that reach the output head
  Tensor targets;     ///< [targets]: what each of those should predict
  std::vector<int64_t> lengths;  ///< of each segment, with all stripes and what a cache holds
  Tensor dropout_keys;           ///< [rows × tokens]; absent unless the adapter drops some inputs

  /// The segment of each target.
  Tensor target_segments() const { return rows_at(places.segments.flatten(), predictors); }
  /// A value for each target, with zero where that is `no_target`.
  Tensor where_targets(const Tensor& values) const;

  /// Copies a batch of the host to the device, and does not wait for that.
  Batch to(at::Device device, const Pod* pod = nullptr) const;
};

/// Each side of a pair is a segment. `first_position` is for an example that goes on from a
/// key-value cache.
Batch make_batch(std::span<const ExampleView> examples, SequenceShard shard,
                 int64_t first_position = 0);

/// The sizes that all batches of a compiled step have.
struct StaticShape {
  int shards;
  int64_t tokens;    ///< in a stripe
  int64_t segments;  ///< even, and two more than any batch needs
  int64_t longest;   ///< no segment has more tokens
};

/// All stripes of several rows as one batch, for a pod. Segments count on from row to row, and
/// filler has the last. There are no predictors: each token has a target, or `no_target`.
/// `stripes[i]` has in each stripe's place the one that lies i further round the ring.
Batch make_padded_batch(const std::vector<std::vector<ExampleView>>& rows,
                        const StaticShape& frame);

/// A key for each token, by its example's index in the data and its position in that. So no mesh
/// or micro-batch changes what is dropped.
Tensor dropout_keys(const Batch& batch, std::span<const int64_t> examples, RandomKey key);

}  // namespace weft
