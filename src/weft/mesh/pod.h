#pragma once

#include <functional>

#include "weft/kernels/xla/operators.h"
#include "weft/mesh/layout.h"

namespace weft {

/// The XLA devices of all hosts. Each host traces the whole model as if it were alone, and the
/// compiler cuts that up along this mesh. A device's number is its rank there.
struct Pod {
  MeshShape shape;
  std::vector<std::vector<int>> devices;  ///< of each host
  int host = 0;

  /// How many rows a batch has.
  int rows() const { return shape.size({Axis::dp, Axis::fsdp, Axis::sp}); }

  /// Hands each of this host's devices its own row of a batch's tensor, which may be flattened.
  Tensor feed(const Tensor& tensor) const;
};

/// How a tensor lies on a pod. XLA needs equal tiles, so zeros are added at the end of a dimension
/// that its axes do not divide. They stay zeros, and never leave the devices.
class Tiling {
 public:
  Tiling(const Pod& pod, Shape shape, Splits splits);

  /// The two of a weight, which are filled up alike: its values lie where the layout stores them,
  /// and its gradient and moments where it owns them.
  static Tiling stored(const Pod& pod, const Layout& layout);
  static Tiling owned(const Pod& pod, const Layout& layout);

  const Pod& pod() const { return *pod_; }
  const Shape& shape() const { return shape_; }
  int64_t tile_elements() const;

  /// A device's part, without the zeros, and so perhaps empty.
  Box box_of(int device) const;
  /// Those of a host's devices, each once. With `if_first`, not those that an earlier host has.
  std::vector<Box> boxes_of(int host, bool if_first = false) const;

  Tensor zeros(DType type) const;
  /// Traces the way from a tensor of the plain shape to a tiled one, and the way back, which
  /// leaves it cut along tp alone. With `is_summed_whole`, so is the plain one: each device then
  /// makes it from its own row, and is not sent the other rows to make its tile.
  Tensor tiled(const Tensor& plain, bool is_summed_whole) const;
  Tensor gathered(const Tensor& tiled) const;

  /// A tiled tensor from this host's pieces, which `fill` writes. They start as zeros.
  Tensor upload(DType type, const std::function<void(const std::vector<Piece>&)>& fill) const;
  /// Copies of this host's pieces. Like those of `upload`, they go with `boxes_of`.
  std::vector<Piece> download(const Tensor& tiled) const;

 private:
  Shape tile_shape() const;
  Piece piece_of(int device, const Tensor& tile) const;

  const Pod* pod_;
  Shape shape_;
  Splits splits_;
  Shape filled_;
};

}  // namespace weft
