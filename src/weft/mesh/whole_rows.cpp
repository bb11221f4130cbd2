#include "weft/mesh/whole_rows.h"

#include <ATen/ops/empty.h>

#include "weft/mesh/transfer.h"

namespace weft {
namespace {

/// Some rows that this rank owns columns of. The ranks that own the others divide these rows among
/// themselves.
struct SharedRows {
  Box whole_rows_of(const MeshCoordinate& place) const {
    Box box = whole_box(layout.shape);
    box.front() = place.share_of(rows, axes);
    return box;
  }

  Box owned_by(const MeshCoordinate& place) const {
    Box box = layout.owned(place);
    box.front() = rows;
    return box;
  }

  const Layout& layout;
  Axes axes;
  Range rows;
};

std::vector<SharedRows> shared_rows(const Mesh& mesh, const Layout& layout) {
  constexpr int64_t block_elements = 1 << 20;
  const Axes axes = layout.sharding_axes(1);
  const Range owned = layout.owned(mesh.place()).front();
  const int64_t width = elements_of(whole_box(layout.shape)) / layout.shape.front();
  const int64_t height = mesh.shape().size(axes) * divide_up(block_elements, width);
  std::vector<SharedRows> blocks;
  for (int64_t row = owned.begin; row < owned.end; row += height)
    blocks.push_back({layout, axes, owned.overlap({row, row + height})});
  return blocks;
}

/// Each rank along `axes` has its `from_box` in `from`, and gets its `to_box`.
Tensor exchange_boxes(const Mesh& mesh, const SharedRows& shared, const Tensor& from,
                      Box (SharedRows::*from_box)(const MeshCoordinate&) const,
                      Box (SharedRows::*to_box)(const MeshCoordinate&) const) {
  if (mesh.shape().size(shared.axes) == 1) return from;
  const MeshCoordinate& place = mesh.place();
  const Piece source{(shared.*from_box)(place), from};
  const Piece target{(shared.*to_box)(place), from.new_empty(shape_of((shared.*to_box)(place)))};
  if (const Tensor own = target.within(source.box); own.defined())
    own.copy_(source.within(target.box));
  Transfer transfer;
  for (const MeshCoordinate& peer : place.along(shared.axes)) {
    if (peer.rank == place.rank) continue;
    transfer.send(peer.rank, source.within((shared.*to_box)(peer)), from.scalar_type());
    transfer.receive(peer.rank, target.within((shared.*from_box)(peer)), from.scalar_type());
  }
  transfer.start(mesh.weight_communicator())();
  return target.values;
}

}  // namespace

Tensor collect(const Mesh& mesh, const Layout& layout, const Box& box, const Tensor& owned,
               DType type) {
  Transfer transfer;
  Piece block{box};
  if (mesh.is_first()) {
    if (owned.defined() && owned.sizes() == shape_of(box)) return owned;
    block.values = at::empty(shape_of(box), type);
    if (const Tensor own = block.within(layout.owned(mesh.place())); own.defined())
      own.copy_(owned);
    for (int rank = 1; rank < mesh.shape().ranks(); ++rank) {
      transfer.receive(rank, block.within(layout.owned({mesh.shape(), rank})), type);
    }
  } else {
    transfer.send(0, owned, type);
  }
  transfer.start(mesh.weight_communicator())();
  return block.values;
}

void scatter(const Mesh& mesh, const Layout& layout, const Piece& block, const Piece& owned) {
  Transfer transfer;
  const DType type = owned.values.scalar_type();
  const Tensor own = owned.within(block.box);
  if (mesh.is_first()) {
    if (own.defined()) own.copy_(block.within(owned.box));
    for (int rank = 1; rank < mesh.shape().ranks(); ++rank) {
      transfer.send(rank, block.within(layout.owned({mesh.shape(), rank})), type);
    }
    transfer.start(mesh.weight_communicator())();
  } else if (own.defined()) {
    const Tensor arrived = own.is_cpu() ? own : at::empty(own.sizes(), type);
    transfer.receive(0, arrived, type);
    transfer.start(mesh.weight_communicator())();
    own.copy_(arrived);
  }
}

void collect_in_parallel(const Mesh& mesh, const Layout& layout,
                         const std::function<Tensor(Range)>& owned,
                         const std::function<void(Range, const Tensor&)>& write) {
  for (const SharedRows& shared : shared_rows(mesh, layout)) {
    const Tensor values = exchange_boxes(mesh, shared, owned(shared.rows), &SharedRows::owned_by,
                                         &SharedRows::whole_rows_of);
    if (values.numel() > 0) write(shared.whole_rows_of(mesh.place()).front(), values);
  }
}

void scatter_in_parallel(const Mesh& mesh, const Layout& layout, const Piece& owned, DType type,
                         const std::function<Tensor(Range)>& read) {
  for (const SharedRows& shared : shared_rows(mesh, layout)) {
    const Box box = shared.whole_rows_of(mesh.place());
    const Tensor whole =
        box.front().empty() ? at::empty(shape_of(box), type) : read(box.front()).to(type);
    rows_of(owned.values, shared.rows.shifted(-owned.box.front().begin))
        .copy_(
            exchange_boxes(mesh, shared, whole, &SharedRows::whole_rows_of, &SharedRows::owned_by));
  }
}

}  // namespace weft
