#include "weft/mesh/pod.h"

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/zeros.h>
#include <c10/util/accumulate.h>
#include <fmt/ranges.h>

#include "weft/base/error.h"

namespace weft {
namespace {

xla::ShardingSpec cuts_of(const Splits& splits) {
  std::vector<std::string> dimensions;
  for (const Axes& axes : splits) {
    std::vector<std::string_view> names;
    for (const Axis axis : axes) names.push_back(name_of(axis));
    dimensions.push_back(fmt::to_string(fmt::join(names, "+")));
  }
  return fmt::to_string(fmt::join(dimensions, ","));
}

xla::ShardingSpec cuts_along_tp(Splits splits) {
  for (Axes& axes : splits) std::erase_if(axes, [](Axis axis) { return axis != Axis::tp; });
  return cuts_of(splits);
}

bool has_box(const std::vector<Box>& boxes, const Box& box) {
  return std::ranges::find(boxes, box) != boxes.end();
}

}  // namespace

Tensor Pod::feed(const Tensor& tensor) const {
  const Piece whole{whole_box(tensor.sizes().vec()), tensor};
  const Tiling tiling(*this, shape_of(whole.box), {{Axis::dp, Axis::fsdp, Axis::sp}});
  return tiling.upload(tensor.scalar_type(), [&](const std::vector<Piece>& pieces) {
    for (const Piece& piece : pieces) piece.values.copy_(whole.within(piece.box));
  });
}

Tiling::Tiling(const Pod& pod, Shape shape, Splits splits)
    : pod_(&pod), shape_(std::move(shape)), splits_(std::move(splits)) {
  splits_.resize(shape_.size());
  for (size_t dim = 0; dim < shape_.size(); ++dim) {
    const int parts = pod.shape.size(splits_[dim]);
    padded_shape_.push_back(divide_up(shape_[dim], parts) * parts);
  }
}

Tiling Tiling::owned(const Pod& pod, const Layout& layout) {
  Splits splits = layout.splits;
  splits.resize(layout.shape.size());
  std::ranges::copy(layout.replicating_axes(), std::back_inserter(splits.front()));
  std::erase(splits.front(), Axis::ep);  // XLA's mesh lacks it.
  return {pod, layout.shape, splits};
}

Tiling Tiling::stored(const Pod& pod, const Layout& layout) {
  Tiling tiling(pod, layout.shape, layout.splits);
  tiling.padded_shape_ = owned(pod, layout).padded_shape_;
  return tiling;
}

Shape Tiling::tile_shape() const {
  Shape tile = padded_shape_;
  for (size_t dim = 0; dim < tile.size(); ++dim) tile[dim] /= pod_->shape.size(splits_[dim]);
  return tile;
}

int64_t Tiling::tile_elements() const { return c10::multiply_integers(tile_shape()); }

Box Tiling::box_of(int device) const {
  Box box;
  for (size_t dim = 0; dim < shape_.size(); ++dim) {
    const Range tile =
        MeshCoordinate{pod_->shape, device}.share_of({0, padded_shape_[dim]}, splits_[dim]);
    box.push_back({std::min(tile.begin, shape_[dim]), std::min(tile.end, shape_[dim])});
  }
  return box;
}

std::vector<Box> Tiling::boxes_of(int host, bool if_first) const {
  // A tile is identified by its index along all the sharding axes.
  Axes cutting;
  for (const Axes& axes : splits_) cutting.insert(cutting.end(), axes.begin(), axes.end());
  std::vector<bool> is_taken(pod_->shape.size(cutting));
  std::vector<Box> boxes;
  for (int holder = if_first ? 0 : host; holder <= host; ++holder) {
    for (const int device : pod_->devices[holder]) {
      const int tile = MeshCoordinate{pod_->shape, device}.index(cutting);
      if (is_taken[tile]) continue;
      is_taken[tile] = true;
      if (holder != host) continue;
      if (Box box = box_of(device); std::ranges::none_of(box, &Range::empty)) {
        boxes.push_back(std::move(box));
      }
    }
  }
  return boxes;
}

Tensor Tiling::zeros(DType type) const {
  return upload(type, [](const std::vector<Piece>& /*pieces*/) {});
}

Tensor Tiling::tiled(const Tensor& plain, bool is_summed_whole) const {
  Shape added;
  for (int64_t dim = std::ssize(shape_) - 1; dim >= 0; --dim) {
    added.insert(added.end(), {0, padded_shape_[dim] - shape_[dim]});
  }
  Tensor filled = padded_shape_ == shape_ ? plain : at::constant_pad_nd(plain, added);
  if (is_summed_whole) filled = xla::constrain(filled, cuts_along_tp(splits_));
  return xla::constrain(filled, cuts_of(splits_));
}

Tensor Tiling::gathered(const Tensor& tiled) const {
  const Tensor filled = xla::constrain(tiled, cuts_along_tp(splits_));
  return Piece{whole_box(padded_shape_), filled}.within(whole_box(shape_));
}

Piece Tiling::piece_of(int device, const Tensor& tile) const {
  const Box box = box_of(device);
  return {box, Piece{whole_box(tile_shape()), tile}.within(whole_box(shape_of(box)))};
}

Tensor Tiling::upload(DType type,
                      const std::function<void(const std::vector<Piece>&)>& fill) const {
  std::vector<Box> boxes;
  Tensors tiles;
  std::vector<Piece> pieces;
  for (const int device : pod_->devices[pod_->host]) {
    const Box box = box_of(device);
    if (const auto twin = std::ranges::find(boxes, box); twin != boxes.end()) {
      tiles.push_back(tiles[twin - boxes.begin()]);
    } else {
      const Piece piece = piece_of(device, tiles.emplace_back(at::zeros(tile_shape(), type)));
      if (piece.values.defined()) pieces.push_back(piece);
    }
    boxes.push_back(box);
  }
  fill(pieces);
  return xla::assemble(tiles, padded_shape_, cuts_of(splits_));
}

std::vector<Piece> Tiling::download(const Tensor& tiled) const {
  const Tensors tiles = xla::tiles_of(tiled);
  std::vector<Box> boxes;
  std::vector<Piece> pieces;
  for (size_t index = 0; index < tiles.size(); ++index) {
    if (tiles[index].sizes() != tile_shape()) {
      fail("XLA split a tensor of shape [{}] into tiles of [{}]; expected [{}]",
           fmt::join(padded_shape_, ", "), fmt::join(tiles[index].sizes(), ", "),
           fmt::join(tile_shape(), ", "));
    }
    const Piece piece = piece_of(pod_->devices[pod_->host][index], tiles[index]);
    if (piece.values.defined() && !has_box(boxes, piece.box)) pieces.push_back(piece);
    boxes.push_back(piece.box);
  }
  return pieces;
}

}  // namespace weft
