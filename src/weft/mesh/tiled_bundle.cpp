#include "weft/mesh/tiled_bundle.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>

#include "weft/mesh/transfer.h"

namespace weft {
namespace {

Tensor joined_along(const Tensors& tensors, int64_t dim) {
  return tensors.size() == 1 ? tensors.front() : at::cat(tensors, dim);
}

Tensor held_within(const std::vector<Piece>& own, const Box& held, const Box& box) {
  return std::ranges::find(own, held, &Piece::box)->within(box);
}

}  // namespace

TiledWeight::TiledWeight(const Pod& pod, const FusedLayout& fused_layout, DType type, bool trains)
    : fused_layout_(fused_layout) {
  for (const Layout& layout : fused_layout.parts) {
    Part& part = parts_.emplace_back(Part{Tiling::stored(pod, layout), Tiling::owned(pod, layout)});
    part.values = part.stored.zeros(type);
    if (trains) part.gradient = part.owned.zeros(at::kFloat);
  }
}

Tensor TiledWeight::gather(DType type, const Tensor& after) const {
  Tensors used;
  for (size_t index = 0; index < parts_.size(); ++index) {
    const Part& part = parts_[index];
    const Tensor values =
        after.defined() ? xla::optimization_barrier({part.values, after}).front() : part.values;
    const Piece whole{whole_box(part.stored.shape()), part.stored.gathered(values.to(type))};
    for (const Box& box : fused_layout_.parts[index].used({})) used.push_back(whole.within(box));
  }
  return joined_along(used, fused_layout_.dim);
}

Tensor TiledWeight::make_accumulator() const {
  return parts_.front().gradient.new_zeros(fused_layout_.used_shape({}));
}

void TiledWeight::reduce(const Tensor& accumulator) const {
  std::vector<std::vector<Piece>> used = fused_layout_.used_pieces({}, accumulator);
  for (size_t index = 0; index < parts_.size(); ++index) {
    std::ranges::sort(used[index], {},
                      [&](const Piece& piece) { return piece.box[fused_layout_.dim].begin; });
    Tensors in_order;
    for (const Piece& piece : used[index]) in_order.push_back(piece.values);
    // The matmul kernel handles fused weights, whose sum could not be reduce-scattered in parts.
    const bool is_summed_whole = parts_.size() == 1 && in_order.size() == 1;
    const Part& part = parts_[index];
    part.gradient.add_(
        part.owned.tiled(joined_along(in_order, fused_layout_.dim), is_summed_whole));
  }
}

BoxesByHost boxes_by_host_of(const Tiling& tiling, bool each_once) {
  BoxesByHost boxes_by_host(tiling.pod().devices.size());
  for (int host = 0; host < std::ssize(boxes_by_host); ++host) {
    boxes_by_host[host] = tiling.boxes_of(host, each_once);
  }
  return boxes_by_host;
}

Tensor collect(const Mesh& hosts, const BoxesByHost& boxes_by_host, const Box& box,
               const std::vector<Piece>& own, DType type) {
  const Piece block{box, hosts.is_first() ? at::empty(shape_of(box), type) : Tensor()};
  Transfer transfer;
  for (const Box& held : boxes_by_host[hosts.place().rank]) {
    const Tensor values = held_within(own, held, box);
    if (!hosts.is_first()) {
      transfer.send(0, values, type);
    } else if (values.defined()) {
      block.within(held).copy_(values);
    }
  }
  for (int host = 1; hosts.is_first() && host < std::ssize(boxes_by_host); ++host) {
    for (const Box& held : boxes_by_host[host]) transfer.receive(host, block.within(held), type);
  }
  transfer.start(hosts.weight_communicator())();
  return block.values;
}

void scatter(const Mesh& hosts, const BoxesByHost& boxes_by_host, const Piece& block,
             const std::vector<Piece>& own, DType type) {
  Transfer transfer;
  for (const Box& held : boxes_by_host[hosts.place().rank]) {
    const Tensor values = held_within(own, held, block.box);
    if (!hosts.is_first()) {
      transfer.receive(0, values, type);
    } else if (values.defined()) {
      values.copy_(block.within(held));
    }
  }
  for (int host = 1; hosts.is_first() && host < std::ssize(boxes_by_host); ++host) {
    for (const Box& held : boxes_by_host[host]) transfer.send(host, block.within(held), type);
  }
  transfer.start(hosts.weight_communicator())();
}

}  // namespace weft
