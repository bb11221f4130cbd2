#pragma once

#include <numeric>

#include "weft/base/range.h"
#include "weft/kernels/tensor.h"

namespace weft {

/// How a tensor is stored. The whole is a stack of parts along its first dimension, such as q, k
/// and v. Each part's rows are shared out over the fsdp axis, unevenly where need be, and a rank
/// keeps its pieces of all the parts stacked in one tensor.
struct Layout {
  std::vector<int64_t> part_rows;
  Shape row;  ///< the other dimensions

  Shape shape_with(int64_t rows) const {
    Shape shape{rows};
    shape.insert(shape.end(), row.begin(), row.end());
    return shape;
  }

  Shape whole_shape() const { return shape_with(std::reduce(part_rows.begin(), part_rows.end())); }
};

/// A rank's share of one part.
struct Piece {
  Range in_part;
  Range in_whole;
  Range in_local;  ///< among that rank's stacked pieces
};

/// One piece for each part; some may be empty.
std::vector<Piece> pieces_of(const Layout& layout, int rank, int ranks);

}  // namespace weft
