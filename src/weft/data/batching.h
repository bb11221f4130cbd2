#pragma once

#include <optional>

#include "weft/data/examples.h"
#include "weft/mesh/axes.h"

namespace weft {

/// Indices of rows of `Examples`.
using Rows = Indices;

/// Where the next update starts: in which epoch, from 0, and after how many of its rows.
struct Position {
  int64_t epoch = 0;
  int64_t row = 0;
};

/// Which rows each update takes: every row once per epoch, and a short update where rows remain.
/// It depends on nothing but its arguments, so every rank derives the same, and so does a run that
/// resumes. Checkpoints rely on the order, which must never change.
class RowOrder {
 public:
  /// Without a seed the rows come in file order.
  RowOrder(int64_t rows, int64_t rows_per_step, std::optional<uint64_t> seed)
      : rows_(rows), rows_per_step_(rows_per_step), seed_(seed) {}

  int64_t steps_per_epoch() const { return divide_up(rows_, rows_per_step_); }

  /// Counted back from the epoch's end, since earlier updates may have had another size.
  int64_t steps_before(Position position) const;

  /// The next update's rows; moves the position past them.
  Rows take(Position& position);

 private:
  int64_t rows_;
  int64_t rows_per_step_;
  std::optional<uint64_t> seed_;
  int64_t epoch_ = -1;
  Rows order_;
};

/// An update's rows as one rank sees them.
struct RankShare {
  std::vector<Rows> micro_batches;  ///< equally many on every rank; some may be empty
  int64_t examples = 0;             ///< of all ranks
  int64_t tokens = 0;               ///< of all ranks
  int64_t targets = 0;              ///< of all ranks
  /// For each micro-batch, the rows of each rank along the data axes.
  std::vector<std::vector<Rows>> of_all_ranks;
};

/// The most that a rank holds at once.
struct MicroBatchLimit {
  int64_t tokens;  ///< in its stripe; a row that has more goes alone
  std::optional<int64_t> rows;
};

/// Spreads the rows over the data axes and over few micro-batches, balanced by tokens.
RankShare share_out(const Examples& examples, Rows rows, const MeshCoordinate& place,
                    const MicroBatchLimit& limit);

Batch make_batch(const Examples& examples, const Rows& rows, const MeshCoordinate& place);

/// A compiled step's stripes have a multiple of so many tokens, as a TPU's tiles do.
inline constexpr int64_t static_shape_multiple = 128;

/// The frame that holds any micro-batch of these examples, with at least so many tokens a stripe.
StaticShape static_shape_for(const Examples& examples, const MeshShape& mesh, int64_t tokens);

Batch make_batch(const Examples& examples, const std::vector<Rows>& of_all_ranks,
                 const StaticShape& frame);

}  // namespace weft
