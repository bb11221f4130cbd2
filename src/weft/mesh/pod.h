#pragma once

#include <functional>

#include "weft/kernels/xla/operators.h"
#include "weft/mesh/layout.h"

namespace weft {

/// The XLA devices of all hosts. Each host traces the whole model as if on one device, and the
/// compiler partitions it over this mesh. A device's number is its rank in the mesh.
struct Pod {
  MeshShape shape;
  std::vector<std::vector<int>> devices;  ///< of each host
  int host = 0;

  /// The number of rows in a batch.
  int rows() const { return shape.size({Axis::dp, Axis::fsdp, Axis::sp}); }

  /// Uploads a batch tensor, which may be flattened. Each of this host's devices gets its own row.
  Tensor feed(const Tensor& tensor) const;
};

/// How a tensor is sharded on a pod. XLA needs equal tiles, so a dimension that its axes do not
/// divide is padded with zeros at the end. The padding stays zero and never leaves the devices.
class Tiling {
 public:
  Tiling(const Pod& pod, Shape shape, Splits splits);

  /// A weight's two tilings, which have the same padding: `stored` for its values, and `owned` for
  /// its gradient and optimizer moments.
  static Tiling stored(const Pod& pod, const Layout& layout);
  static Tiling owned(const Pod& pod, const Layout& layout);

  const Pod& pod() const { return *pod_; }
  const Shape& shape() const { return shape_; }
  int64_t tile_elements() const;

  /// A device's part without the padding. It may be empty.
  Box box_of(int device) const;
  /// The distinct boxes of a host's devices. `if_first` leaves out those that an earlier host has.
  std::vector<Box> boxes_of(int host, bool if_first = false) const;

  Tensor zeros(DType type) const;
  /// `tiled` traces the conversion from the unpadded shape to tiles. `gathered` traces the reverse,
  /// and its result is sharded only along tp. With `is_summed_whole`, `plain` is also sharded only
  /// along tp: each device computes it from its own row, instead of receiving the other rows to
  /// compute its tile.
  Tensor tiled(const Tensor& plain, bool is_summed_whole) const;
  Tensor gathered(const Tensor& tiled) const;

  /// A tiled tensor from this host's pieces, which `fill` writes. They start as zeros.
  Tensor upload(DType type, const std::function<void(const std::vector<Piece>&)>& fill) const;
  /// Copies of this host's pieces. As in `upload`, they correspond to `boxes_of`.
  std::vector<Piece> download(const Tensor& tiled) const;

 private:
  Shape tile_shape() const;
  Piece piece_of(int device, const Tensor& tile) const;

  const Pod* pod_;
  Shape shape_;
  Splits splits_;
  Shape padded_shape_;
};

}  // namespace weft
