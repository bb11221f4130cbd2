#include "weft/mesh/mesh.h"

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

}  // namespace

Mesh Mesh::with(std::shared_ptr<const Pod> pod) const {
  Mesh mesh = *this;
  mesh.pod_ = std::move(pod);
  return mesh;
}

Communicator* Mesh::communicator_along(const Axes& axes) const {
  return std::ranges::find_first_of(axes, data_axes) == axes.end() ? activations_ : weights_;
}

Tensor Mesh::stack(const Tensor& tensor, const Axes& axes) const {
  const std::vector<MeshCoordinate> peers = place_.along(axes);
  std::optional<Profile::Section> section;
  if (peers.size() > 1) section.emplace("gathering totals", Profile::Kind::collective);
  Shape shape = tensor.sizes().vec();
  shape.insert(shape.begin(), std::ssize(peers));
  Tensor all = tensor.new_empty(shape);
  Transfer transfer;
  for (const MeshCoordinate& peer : peers) {
    const Tensor slot = all[peer.index(axes)];
    if (peer.rank == place_.rank) {
      slot.copy_(tensor);
    } else {
      transfer.send(peer.rank, tensor, tensor.scalar_type());
      transfer.receive(peer.rank, slot, tensor.scalar_type());
    }
  }
  transfer.start(communicator_along(axes))();
  return all;
}

// A reduce-scatter followed by an all-gather.
Pending<Tensor> Mesh::sum(const Tensor& tensor, Axis axis) const {
  if (size(axis) == 1) return [tensor] { return tensor; };
  const Profile::Section section(summing, Profile::Kind::collective);
  const Tensor flat = tensor.view(-1);
  const DType type = tensor.scalar_type();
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
  Communicator* communicator = communicator_along({axis});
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
