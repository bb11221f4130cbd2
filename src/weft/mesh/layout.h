#pragma once

#include "weft/kernels/tensor.h"
#include "weft/mesh/axes.h"

namespace weft {

/// A part of a tensor: a range of each dimension.
using Box = std::vector<Range>;

Box whole_box(const Shape& shape);
Shape shape_of(const Box& box);

/// Cuts a tensor into runs of whole rows, each of a few megabytes.
std::vector<Box> row_blocks(const Shape& shape);

/// For each dimension, the axes that cut it, the coarsest first. No axis stands twice.
using Splits = std::vector<Axes>;

/// What each rank along tp computes with: some ranges of one dimension, and all of the others.
/// Two ranks' ranges may overlap.
struct Usage {
  int64_t dim;
  std::vector<std::vector<Range>> ranges;
};

/// Which parts of a tensor each rank stores, owns and uses. Any of them may be empty.
struct Layout {
  Shape shape;
  Splits splits;
  /// Without it, all ranks along tp compute the same with the whole tensor.
  std::optional<Usage> usage;

  Box stored(const MeshCoordinate& place) const;

  /// The axes that cut no dimension. Ranks that differ along these alone store the same.
  Axes replicating_axes() const;

  /// The rows of its stored piece that a rank updates. Each element has exactly one owner.
  Box owned(const MeshCoordinate& place) const;

  std::vector<Box> used(const MeshCoordinate& place) const;
};

/// A box and its values.
struct Piece {
  Box box;
  Tensor values;

  /// The view of those values that lie in `other` too; absent if there are none.
  Tensor within(const Box& other) const;
};

/// Tensors that are joined along `dim` to compute with, such as q, k and v. A rank keeps its stored
/// pieces of them end to end in one flat tensor.
struct FusedLayout {
  std::vector<Layout> parts;
  int64_t dim = 0;

  int64_t stored_elements(const MeshCoordinate& place) const;
  /// Views of the flat tensor, one for each part.
  std::vector<Piece> stored_pieces(const MeshCoordinate& place, const Tensor& flat) const;
  std::vector<Piece> owned_pieces(const MeshCoordinate& place, const Tensor& flat) const;

  Shape used_shape(const MeshCoordinate& place) const;
  /// Views of a tensor of that shape, for each part.
  std::vector<std::vector<Piece>> used_pieces(const MeshCoordinate& place,
                                              const Tensor& joined) const;

  /// Whether several ranks store the same piece of any part.
  bool is_replicated(const MeshShape& mesh) const;

  /// Whether the flat tensor is the joined one already.
  bool is_used_as_stored(const MeshCoordinate& place) const;
};

}  // namespace weft
