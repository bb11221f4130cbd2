#include "weft/mesh/weight_groups.h"

namespace weft {
namespace {

bool has_tp(const Axes& axes) { return std::ranges::count(axes, Axis::tp) > 0; }

/// Whether each tp rank uses just what it stores together with the ranks along the other axes.
bool tp_uses_what_it_stores(const Layout& layout, const MeshShape& mesh) {
  const size_t dim = layout.usage->dim;
  const Axes split = dim < layout.splits.size() ? layout.splits[dim] : Axes();
  if (mesh.size(Axis::tp) > 1 && (split.empty() || split.front() != Axis::tp)) return false;
  for (int index = 0; const std::vector<Range>& ranges : layout.usage->ranges) {
    const Range stored = even_part(layout.shape[dim], mesh.size(Axis::tp), index++);
    int64_t used = 0;
    for (const Range range : ranges) {
      if (range.overlap(stored).size() != range.size()) return false;
      used += range.size();
    }
    if (used != stored.size()) return false;
  }
  return true;
}

/// The axes along which one collective can move the tensor; none if there are no such axes.
Axes collective_axes(const Layout& layout, Move move, const MeshShape& mesh) {
  const bool is_between_replicas = move == Move::refresh || move == Move::settle;
  Axes axes = mesh.in_use(is_between_replicas ? layout.replicating_axes() : layout.sharding_axes());
  if (layout.usage && !is_between_replicas) {
    std::erase(axes, Axis::tp);
    return tp_uses_what_it_stores(layout, mesh) ? axes : Axes();
  }
  // Without a usage all tp ranks have the same gradient, which must count once.
  const bool sums = move == Move::reduce || move == Move::settle;
  return sums && !layout.usage && has_tp(axes) ? Axes() : axes;
}

}  // namespace

std::vector<WeightPart> parts_of(const Stored& tensor, const MeshCoordinate& place,
                                 const Tensor& joined) {
  const FusedLayout& fused_layout = *tensor.fused_layout;
  const std::vector<Piece> stored = fused_layout.stored_pieces(place, tensor.flat);
  std::vector<std::vector<Piece>> used(stored.size());
  if (joined.defined()) used = fused_layout.used_pieces(place, joined);
  std::vector<WeightPart> parts;
  for (size_t index = 0; index < stored.size(); ++index) {
    const Layout& layout = fused_layout.parts[index];
    if (layout.is_on(place)) parts.push_back({layout, stored[index], used[index]});
  }
  return parts;
}

DType transfer_dtype(const Stored& tensor) {
  return tensor.type == at::kFloat ? tensor.flat.scalar_type() : tensor.type;
}

WeightGroups::WeightGroups(const Mesh& mesh, Move move, const std::vector<Stored>& tensors)
    : mesh_(mesh), move_(move) {
  if (mesh.shape().ranks() == 1) return;
  const MeshCoordinate& place = mesh.place();
  const FlatBuffer::ShardOf shard_of =
      move == Move::refresh || move == Move::settle ? &Layout::owned : &Layout::stored;
  for (size_t index = 0; index < tensors.size(); ++index) {
    const std::vector<Layout>& parts = tensors[index].fused_layout->parts;
    const Axes axes = collective_axes(parts.front(), move, mesh.shape());
    if (axes.empty()) continue;
    const Communicator::Group group = place.ranks_along(axes);
    const auto differs = [&](const Layout& part) {
      return part.is_on(place) && collective_axes(part, move, mesh.shape()) != axes;
    };
    if (!mesh.weight_communicator()->has_group(group, tensors[index].flat.device()) ||
        std::ranges::any_of(parts, differs))
      continue;
    FlatBuffer& buffer = buffers_.try_emplace(axes, place, group).first->second;
    Member& member = members_[index] = {tensors[index], axes};
    for (const Layout& part : parts) {
      if (part.is_on(place))
        member.slots.push_back(buffer.reserve(part, shard_of, transfer_dtype(member.tensor)));
    }
  }
  for (auto& [axes, buffer] : buffers_) buffer.allocate(tensors.front().flat);
}

void WeightGroups::for_each_part(size_t tensor, const Tensor& joined, const Visit& visit) const {
  if (!has(tensor)) return;
  const Member& member = members_.at(tensor);
  auto slot = member.slots.begin();
  for (const WeightPart& part : parts_of(member.tensor, mesh_.place(), joined))
    visit(part, buffers_.at(member.axes), *slot++);
}

Pending<void> WeightGroups::start() const {
  const Collective collective = move_ == Move::refresh || move_ == Move::gather
                                    ? Collective::all_gather
                                    : Collective::reduce_scatter;
  std::vector<Pending<void>> waits;
  waits.reserve(buffers_.size());
  for (const auto& [axes, buffer] : buffers_)
    waits.push_back(buffer.start(collective, *mesh_.weight_communicator()));
  return [waits] {
    for (const Pending<void>& wait : waits) wait();
  };
}

}  // namespace weft
