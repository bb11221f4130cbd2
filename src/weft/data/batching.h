#pragma once

#include <optional>

#include "weft/data/examples.h"
#include "weft/mesh/axes.h"

namespace weft {

/// Indices of rows of `Examples`.
using Rows = Indices;

/// Where the next step starts: the epoch, from 0, and the number of rows already used in it.
struct Position {
  int64_t epoch = 0;
  int64_t row = 0;
  int64_t iteration = 0;  ///< the steps already made on the next rows, with `num_iterations`
};

/// Chooses each step's rows: every row once per epoch, with a smaller last batch for the remainder.
/// The order depends only on the arguments, so all ranks and any resumed run compute the same one.
/// Checkpoints rely on the order, which must never change.
class RowOrder {
 public:
  /// Without a seed the rows come in file order. Each batch is used for `iterations` steps.
  RowOrder(int64_t rows, int64_t rows_per_step, std::optional<uint64_t> seed,
           int64_t iterations = 1)
      : rows_(rows), rows_per_step_(rows_per_step), seed_(seed), iterations_(iterations) {}

  int64_t steps_per_epoch() const { return divide_up(rows_, rows_per_step_) * iterations_; }

  /// Counts back from the end of the epoch, since earlier steps may have had another batch size.
  int64_t steps_before(Position position) const;

  /// Returns the next step's rows, and advances `position` past them.
  Rows take(Position& position);

 private:
  int64_t rows_;
  int64_t rows_per_step_;
  std::optional<uint64_t> seed_;
  int64_t iterations_;
  int64_t epoch_ = -1;
  Rows order_;
};

/// One rank's share of a step's global batch.
struct RankShare {
  std::vector<Rows> micro_batches;  ///< the same number on every rank; some may be empty
  int64_t examples = 0;             ///< summed over all ranks
  int64_t tokens = 0;               ///< summed over all ranks
  int64_t targets = 0;              ///< summed over all ranks
  /// For each micro-batch, the rows of each rank along the data axes.
  std::vector<std::vector<Rows>> of_all_ranks;
  Rows rows;  ///< of all ranks, in the step's order
};

/// The size limits of one rank's micro-batch.
struct MicroBatchLimit {
  int64_t tokens;  ///< per sequence shard; a longer row gets its own micro-batch
  std::optional<int64_t> rows;
};

/// Distributes the rows over the data axes and into few micro-batches, balanced by token count.
/// With `sharing`, rows that begin alike stay together where that is faster.
RankShare distribute_rows(const Examples& examples, const Rows& rows, const MeshCoordinate& place,
                          const MicroBatchLimit& limit, const PrefixSharing& sharing = {});

Rows all_rows(const Examples& examples);

std::vector<ExampleView> views_of(const Examples& examples, std::span<const int64_t> rows);

/// A batch keeps indices and labels for every token of every row. To bound their memory, its rows
/// in full have at most this many times the tokens of its limit.
inline constexpr int64_t most_sharing_factor = 32;

/// The tokens that these rows count for in one micro-batch: those that it computes, or more as
/// `most_sharing_factor` requires. No sequence shard has more than its even part of them.
int64_t computed_tokens(const Examples& examples, std::span<const int64_t> rows,
                        const PrefixSharing& sharing, int shards = 1);

/// In a compiled step, a sequence shard's length is a multiple of this, to match a TPU's tiles.
inline constexpr int64_t static_shape_multiple = 128;

/// A static shape that fits any micro-batch of these examples, with at least `tokens` tokens per
/// sequence shard.
StaticShape static_shape_for(const Examples& examples, const MeshShape& mesh, int64_t tokens);

Batch make_batch(const Examples& examples, const std::vector<Rows>& of_all_ranks,
                 const StaticShape& static_shape);

}  // namespace weft
