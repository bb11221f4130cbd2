#pragma once

#include "weft/kernels/tensor.h"
#include "weft/mesh/axes.h"

namespace weft {

/// A slice of a tensor: one range per dimension.
using Box = std::vector<Range>;

Box whole_box(const Shape& shape);
Shape shape_of(const Box& box);
int64_t elements_of(const Box& box);
Box overlap(Box box, const Box& other);

/// Splits a tensor into blocks of whole rows, each a few megabytes.
std::vector<Box> row_blocks(const Shape& shape);

/// For each dimension, the mesh axes that shard it, outermost first. No axis appears twice.
using Splits = std::vector<Axes>;

/// The part of a weight that each tp rank computes with: some ranges of dimension `dim`, and the
/// whole of the other dimensions. The ranges of two ranks may overlap.
struct Usage {
  int64_t dim;
  std::vector<std::vector<Range>> ranges;
};

/// Which parts of a tensor each rank stores (holds in memory), owns (updates in the optimizer) and
/// uses (computes with). Any of these parts may be empty.
struct Layout {
  Shape shape;
  Splits splits;
  /// If unset, all tp ranks do the same computation with the whole tensor.
  std::optional<Usage> usage;
  /// An expert's weight exists only on the ranks with this index along ep.
  std::optional<int> ep_index;

  bool is_on(const MeshCoordinate& place) const {
    return !ep_index || *ep_index == place.index(Axis::ep);
  }

  Box stored(const MeshCoordinate& place) const;

  /// The axes that shard the dimensions from `first_dim` on.
  Axes sharding_axes(size_t first_dim = 0) const;

  /// The axes that shard no dimension. Ranks that differ only along them store the same piece.
  Axes replicating_axes() const;

  /// The rows of its stored piece that a rank updates. Each element has exactly one owner.
  Box owned(const MeshCoordinate& place) const;

  std::vector<Box> used(const MeshCoordinate& place) const;
};

/// A box and its values.
struct Piece {
  Box box;
  Tensor values;

  /// A view of the values that are also inside `other`; undefined if there are none.
  Tensor within(const Box& other) const;
};

/// A fused weight: tensors that are concatenated along `dim` for computation, such as q, k and v. A
/// rank keeps its stored pieces of them back to back in one flat tensor.
struct FusedLayout {
  std::vector<Layout> parts;
  int64_t dim = 0;
  /// If above 0, the parts are that many equal runs, one for each expert. Each run is concatenated,
  /// and the results of this rank's experts are stacked along a new first dimension.
  int64_t stack_size = 0;

  size_t parts_per_run() const { return parts.size() / std::max<int64_t>(stack_size, 1); }

  int64_t stored_elements(const MeshCoordinate& place) const;
  /// Views of the flat tensor, one for each part.
  std::vector<Piece> stored_pieces(const MeshCoordinate& place, const Tensor& flat) const;
  std::vector<Piece> owned_pieces(const MeshCoordinate& place, const Tensor& flat) const;

  Shape used_shape(const MeshCoordinate& place) const;
  /// For each part, views into `joined`, which has the shape `used_shape`.
  std::vector<std::vector<Piece>> used_pieces(const MeshCoordinate& place,
                                              const Tensor& joined) const;

  /// Whether several ranks store the same piece of any part.
  bool is_replicated(const MeshShape& mesh) const;

  /// Whether the flat tensor already is the concatenated one, so that no gather is needed.
  bool is_used_as_stored(const MeshCoordinate& place) const;
};

}  // namespace weft
