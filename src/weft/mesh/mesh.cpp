#include "weft/mesh/mesh.h"

#include <numeric>

#include <ATen/ops/cat.h>

#include "weft/base/profile.h"
#include "weft/mesh/transfer.h"

namespace weft {
namespace {

constexpr std::string_view summing = "summing activations";
constexpr std::string_view passing = "passing keys around the ring";

/// XLA's partitioner turns this into one send per device.
Tensor rotate_rows(const Tensor& tensor, int64_t ring) {
  const Tensor rings = tensor.unflatten(0, {-1, ring});
  const xla::ShardingSpec sharding = "dp+fsdp,sp" + std::string(tensor.dim() - 1, ',');
  const Tensor pinned = xla::constrain(rings, sharding);
  const Tensor rotated = at::cat({pinned.narrow(1, ring - 1, 1), pinned.narrow(1, 0, ring - 1)}, 1);
  return xla::constrain(rotated, sharding).flatten(0, 1);
}

/// Bruck's all-gather. A rank has the rows from its own onward, cyclically, and each round doubles
/// their number. So it sends log₂(ranks) messages, and not one to every rank.
void gather_by_doubling(Communicator& communicator, const Communicator::Group& group, int64_t own,
                        const Tensor& all) {
  const int64_t ranks = std::ssize(group);
  const auto rows_from = [&](int64_t first, int64_t count) {
    return Tensors{all.slice(0, first, std::min(first + count, ranks)),
                   all.slice(0, 0, std::max<int64_t>(first + count - ranks, 0))};
  };
  for (int64_t held = 1; held < ranks; held *= 2) {
    const int64_t count = std::min(held, ranks - held);
    const int64_t ahead = (own + held) % ranks;
    Transfer transfer;
    for (const Tensor& rows : rows_from(own, count))
      transfer.send(group[(own + ranks - held) % ranks], rows, all.scalar_type());
    for (const Tensor& rows : rows_from(ahead, count))
      transfer.receive(group[ahead], rows, all.scalar_type());
    transfer.start (&communicator)();
  }
}

}  // namespace

Mesh Mesh::with(std::shared_ptr<const Pod> pod) const {
  Mesh mesh = *this;
  mesh.pod_ = std::move(pod);
  return mesh;
}

Communicator* Mesh::communicator_along(const Axes& axes) const {
  const auto is_near = [](Axis axis) { return std::ranges::count(activation_axes, axis) > 0; };
  return std::ranges::all_of(axes, is_near) ? activations_ : weights_;
}

Tensor Mesh::stack(const Tensor& tensor, const Axes& axes) const {
  const Communicator::Group group = place_.ranks_along(axes);
  Shape shape = tensor.sizes().vec();
  shape.insert(shape.begin(), std::ssize(group));
  Tensor all = tensor.new_empty(shape);
  const int64_t own = std::ranges::find(group, place_.rank) - group.begin();
  all[own].copy_(tensor);
  if (group.size() == 1 || all.numel() == 0) return all;
  const Profile::Section section("gathering totals", Profile::Kind::collective);
  Communicator* communicator = communicator_along(axes);
  if (communicator->has_group(group, all.device())) {
    communicator->run(Collective::all_gather, group, all)();
  } else {
    gather_by_doubling(*communicator, group, own, all);
  }
  return all;
}

Tensors Mesh::stack_each(const Tensors& tensors) const {
  Tensors results;
  if (shape().ranks() == 1) {
    for (const Tensor& tensor : tensors) results.push_back(tensor.unsqueeze(0));
    return results;
  }
  Tensors flat;
  for (const Tensor& tensor : tensors) flat.push_back(tensor.flatten().to(at::kDouble));
  const Tensor all = stack(at::cat(flat));
  for (int64_t first = 0; const Tensor& tensor : tensors) {
    Shape sizes = tensor.sizes().vec();
    sizes.insert(sizes.begin(), all.size(0));
    results.push_back(all.narrow(1, first, tensor.numel()).to(tensor.scalar_type()).reshape(sizes));
    first += tensor.numel();
  }
  return results;
}

Tensor Mesh::along(const Tensor& stacked, const Axes& axes) const {
  Tensor rows = stacked;
  for (const Axis axis : shape().in_use({all_axes.begin(), all_axes.end()})) {
    if (std::ranges::count(axes, axis) > 0) continue;
    rows = rows.unflatten(0, {-1, size(axis), shape().stride(axis)})
               .select(1, index(axis))
               .flatten(0, 1);
  }
  return rows;
}

Tensors Mesh::all_to_all(const Tensors& tensors, const Shape& sent, const Shape& received,
                         Axis axis) const {
  const Profile::Section section("sending tokens to experts", Profile::Kind::collective);
  const Communicator::Group group = place_.ranks_along({axis});
  Transfer transfer;
  Tensors results;
  for (const Tensor& tensor : tensors) {
    Shape sizes = tensor.sizes().vec();
    sizes.front() = std::reduce(received.begin(), received.end());
    const Tensors leaving = tensor.split_with_sizes(sent);
    const Tensors arriving =
        results.emplace_back(tensor.new_empty(sizes)).split_with_sizes(received);
    arriving[index(axis)].copy_(leaving[index(axis)]);
    for (size_t peer = 0; peer < group.size(); ++peer) {
      if (group[peer] == place_.rank) continue;
      transfer.send(group[peer], leaving[peer], tensor.scalar_type());
      transfer.receive(group[peer], arriving[peer], tensor.scalar_type());
    }
  }
  transfer.start(communicator_along({axis}))();
  return results;
}

Pending<Tensor> Mesh::sum(const Tensor& tensor, Axis axis) const {
  if (size(axis) == 1 || tensor.numel() == 0) return [tensor] { return tensor; };
  const Profile::Section section(summing, Profile::Kind::collective);
  Communicator* communicator = communicator_along({axis});
  const DType type = tensor.scalar_type();
  const Communicator::Group group = place_.ranks_along({axis});
  if (communicator->has_group(group, tensor.device()) && type != at::kDouble) {
    return [wait = communicator->run(Collective::all_reduce, group, tensor), tensor] {
      wait();
      return tensor;
    };
  }
  // A reduce-scatter followed by an all-gather.
  const Tensor flat = tensor.view(-1);
  const auto part_of = [&](const MeshCoordinate& place) {
    return rows_of(flat, place.share_of({0, flat.numel()}, {axis}));
  };
  const Tensor mine = part_of(place_);
  const Tensor total = mine.to(at::kFloat);
  Transfer scatter(Arrival::adds);
  Transfer gather;
  for (const MeshCoordinate& peer : place_.along({axis})) {
    if (peer.rank == place_.rank) continue;
    scatter.send(peer.rank, part_of(peer), type);
    scatter.receive(peer.rank, total, type);
    gather.send(peer.rank, mine, type);
    gather.receive(peer.rank, part_of(peer), type);
  }
  return [scattered = scatter.start(communicator), gather, communicator, mine, total, tensor] {
    const Profile::Section waiting(summing, Profile::Kind::waiting);
    scattered();
    mine.copy_(total);
    gather.start(communicator)();
    return tensor;
  };
}

Pending<Tensor> Mesh::pass_on(const Tensor& tensor, const Shape& arriving, Axis axis) const {
  const int ranks = shape_of_devices().size(axis);
  if (ranks == 1) return [tensor] { return tensor; };
  if (pod_ != nullptr) return [rotated = rotate_rows(tensor, ranks)] { return rotated; };
  const Profile::Section section(passing, Profile::Kind::collective);
  const std::vector<MeshCoordinate> ring = place_.along({axis});
  Tensor received = tensor.new_empty(arriving);
  Transfer transfer;
  transfer.send(ring[(index(axis) + 1) % ranks].rank, tensor, tensor.scalar_type());
  transfer.receive(ring[(index(axis) + ranks - 1) % ranks].rank, received, tensor.scalar_type());
  return [wait = transfer.start(communicator_along({axis})), received] {
    const Profile::Section waiting(passing, Profile::Kind::waiting);
    wait();
    return received;
  };
}

}  // namespace weft
