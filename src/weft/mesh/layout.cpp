#include "weft/mesh/layout.h"

#include <span>

#include <c10/util/accumulate.h>

namespace weft {

int64_t elements_of(const Box& box) { return c10::multiply_integers(shape_of(box)); }

Box overlap(Box box, const Box& other) {
  for (size_t dim = 0; dim < box.size(); ++dim) box[dim] = box[dim].overlap(other[dim]);
  return box;
}

Box whole_box(const Shape& shape) {
  Box box;
  for (const int64_t size : shape) box.push_back({0, size});
  return box;
}

Shape shape_of(const Box& box) {
  Shape shape;
  for (const Range range : box) shape.push_back(range.size());
  return shape;
}

std::vector<Box> row_blocks(const Shape& shape) {
  constexpr int64_t block_elements = 1 << 20;
  const int64_t height = divide_up(block_elements * shape.front(), c10::multiply_integers(shape));
  std::vector<Box> blocks;
  for (int64_t row = 0; row < shape.front(); row += height) {
    blocks.push_back(whole_box(shape));
    blocks.back().front() = {row, std::min(row + height, shape.front())};
  }
  return blocks;
}

Box Layout::stored(const MeshCoordinate& place) const {
  Box box = whole_box(shape);
  for (size_t dim = 0; dim < splits.size(); ++dim) box[dim] = place.share_of(box[dim], splits[dim]);
  if (!is_on(place)) box.front() = {};
  return box;
}

Axes Layout::sharding_axes(size_t first_dim) const {
  Axes axes;
  for (size_t dim = first_dim; dim < splits.size(); ++dim)
    axes.insert(axes.end(), splits[dim].begin(), splits[dim].end());
  return axes;
}

Axes Layout::replicating_axes() const {
  Axes axes(all_axes.begin(), all_axes.end());
  for (const Axis axis : sharding_axes()) std::erase(axes, axis);
  if (ep_index) std::erase(axes, Axis::ep);
  return axes;
}

Box Layout::owned(const MeshCoordinate& place) const {
  Box box = stored(place);
  box.front() = place.share_of(box.front(), replicating_axes());
  return box;
}

std::vector<Box> Layout::used(const MeshCoordinate& place) const {
  if (!usage) return {whole_box(shape)};
  std::vector<Box> boxes;
  for (const Range range : usage->ranges[place.index(Axis::tp)]) {
    if (!boxes.empty() && boxes.back()[usage->dim].end == range.begin) {
      boxes.back()[usage->dim].end = range.end;
    } else {
      boxes.emplace_back(whole_box(shape))[usage->dim] = range;
    }
  }
  return boxes;
}

Tensor Piece::within(const Box& other) const {
  Tensor view = values;
  for (int64_t dim = 0; dim < std::ssize(box); ++dim) {
    const Range common = box[dim].overlap(other[dim]);
    if (common.empty()) return {};
    view = view.narrow(dim, common.begin - box[dim].begin, common.size());
  }
  return view;
}

int64_t FusedLayout::stored_elements(const MeshCoordinate& place) const {
  int64_t elements = 0;
  for (const Layout& part : parts) elements += elements_of(part.stored(place));
  return elements;
}

std::vector<Piece> FusedLayout::stored_pieces(const MeshCoordinate& place,
                                              const Tensor& flat) const {
  std::vector<Piece> pieces;
  int64_t offset = 0;
  for (const Layout& part : parts) {
    const Box box = part.stored(place);
    pieces.push_back({box, flat.narrow(0, offset, elements_of(box)).view(shape_of(box))});
    offset += elements_of(box);
  }
  return pieces;
}

std::vector<Piece> FusedLayout::owned_pieces(const MeshCoordinate& place,
                                             const Tensor& flat) const {
  std::vector<Piece> pieces = stored_pieces(place, flat);
  for (size_t index = 0; index < parts.size(); ++index) {
    const auto& [stored, values] = pieces[index];
    const Box owned = parts[index].owned(place);
    pieces[index] = {owned, rows_of(values, owned.front().shifted(-stored.front().begin))};
  }
  return pieces;
}

Shape FusedLayout::used_shape(const MeshCoordinate& place) const {
  Shape shape = shape_of(parts.front().used(place).front());
  shape[dim] = 0;
  for (const Layout& part : std::span(parts).first(parts_per_run())) {
    for (const Box& box : part.used(place)) shape[dim] += box[dim].size();
  }
  const int64_t runs =
      std::ranges::count_if(parts, [&](const Layout& part) { return part.is_on(place); }) /
      static_cast<int64_t>(parts_per_run());
  if (stack_size > 0) shape.insert(shape.begin(), runs);
  if (runs == 0) shape.front() = 0;
  return shape;
}

std::vector<std::vector<Piece>> FusedLayout::used_pieces(const MeshCoordinate& place,
                                                         const Tensor& joined) const {
  std::vector<std::vector<Piece>> pieces;
  int64_t offset = 0;
  int64_t runs = 0;
  Tensor run = joined;
  for (const Layout& part : parts) {
    const bool starts_run = stack_size > 0 && pieces.size() % parts_per_run() == 0;
    pieces.emplace_back();
    if (!part.is_on(place)) continue;
    if (starts_run) {
      run = joined[runs++];
      offset = 0;
    }
    for (const Box& box : part.used(place)) {
      pieces.back().push_back({box, run.narrow(dim, offset, box[dim].size())});
      offset += box[dim].size();
    }
  }
  return pieces;
}

bool FusedLayout::is_replicated(const MeshShape& mesh) const {
  return std::ranges::any_of(
      parts, [&](const Layout& part) { return mesh.size(part.replicating_axes()) > 1; });
}

bool FusedLayout::is_used_as_stored(const MeshCoordinate& place) const {
  return (dim == 0 || parts_per_run() == 1) && std::ranges::all_of(parts, [&](const Layout& part) {
           return !part.is_on(place) || part.used(place) == std::vector<Box>(1, part.stored(place));
         });
}

}  // namespace weft
