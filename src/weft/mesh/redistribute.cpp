#include "weft/mesh/redistribute.h"

#include <ATen/ops/empty.h>

#include "weft/mesh/transfer.h"

namespace weft {
namespace {

/// The ranks that together store one copy of the tensor, including this rank.
std::vector<MeshCoordinate> sharers_of(const Layout& layout, const MeshCoordinate& place) {
  Axes cutting;
  for (const Axes& split : layout.splits) cutting.insert(cutting.end(), split.begin(), split.end());
  return place.along(cutting);
}

/// The other ranks that store the same piece.
std::vector<MeshCoordinate> replicas_of(const Layout& layout, const MeshCoordinate& place) {
  std::vector<MeshCoordinate> replicas = place.along(layout.replicating_axes());
  std::erase_if(replicas,
                [&](const MeshCoordinate& replica) { return replica.rank == place.rank; });
  return replicas;
}

/// Whether two ranks' gradients are summed. If all tp ranks compute the same gradient, it must be
/// counted only once.
bool add_up(const Layout& layout, const MeshCoordinate& first, const MeshCoordinate& second) {
  return layout.usage || first.index(Axis::tp) == second.index(Axis::tp);
}

/// Calls `visit` with the views that a rank both stores and uses, where there are any.
void for_own_share(const Piece& stored, const std::vector<Piece>& used,
                   const std::function<void(const Tensor&, const Tensor&)>& visit) {
  for (const Piece& piece : used) {
    const Tensor in_stored = stored.within(piece.box);
    if (in_stored.defined()) visit(in_stored, piece.within(stored.box));
  }
}

/// One part of a fused weight on this rank.
struct Part {
  const Layout& layout;
  Piece stored;
  std::vector<Piece> used;
};

std::vector<Part> parts_of(const Stored& tensor, const MeshCoordinate& place,
                           const Tensor& joined = {}) {
  const FusedLayout& fused_layout = *tensor.fused_layout;
  const std::vector<Piece> stored = fused_layout.stored_pieces(place, tensor.flat);
  std::vector<std::vector<Piece>> used(stored.size());
  if (joined.defined()) used = fused_layout.used_pieces(place, joined);
  std::vector<Part> parts;
  parts.reserve(stored.size());
  for (size_t index = 0; index < stored.size(); ++index) {
    parts.push_back({fused_layout.parts[index], stored[index], used[index]});
  }
  return parts;
}

DType transfer_dtype(const Stored& weight) {
  return weight.type == at::kFloat ? weight.flat.scalar_type() : weight.type;
}

Tensor as_used(const Stored& tensor, const MeshCoordinate& place) {
  return tensor.flat.view(tensor.fused_layout->used_shape(place));
}

/// Sends from this rank's used piece if it matches, since that already has the right dtype.
Tensor to_send(const Part& part, const Box& wanted) {
  for (const Piece& piece : part.used) {
    if (piece.box == wanted) return piece.within(part.stored.box);
  }
  return part.stored.within(wanted);
}

}  // namespace

Pending<void> refresh(const Mesh& mesh, const std::vector<Stored>& weights) {
  const MeshCoordinate& place = mesh.place();
  Transfer transfer;
  for (const Stored& weight : weights) {
    for (const Part& part : parts_of(weight, place)) {
      const Tensor owned = part.stored.within(part.layout.owned(place));
      for (const MeshCoordinate& peer : replicas_of(part.layout, place)) {
        transfer.send(peer.rank, owned, transfer_dtype(weight));
        transfer.receive(peer.rank, part.stored.within(part.layout.owned(peer)),
                         transfer_dtype(weight));
      }
    }
  }
  return transfer.start(mesh.weight_communicator());
}

Pending<Tensors> gather(const Mesh& mesh, const std::vector<Stored>& weights) {
  const MeshCoordinate& place = mesh.place();
  Transfer transfer;
  Tensors joined;
  for (const Stored& weight : weights) {
    const bool in_place = weight.fused_layout->is_used_as_stored(place);
    joined.push_back(in_place ? as_used(weight, place)
                              : weight.flat.new_empty(weight.fused_layout->used_shape(place),
                                                      transfer_dtype(weight)));
    if (in_place && mesh.shape().ranks() == 1) continue;  // Stacked experts have many parts.
    for (const Part& part : parts_of(weight, place, joined.back())) {
      if (!in_place) {
        for_own_share(part.stored, part.used,
                      [](const Tensor& stored, const Tensor& used) { used.copy_(stored); });
      }
      for (const MeshCoordinate& peer : sharers_of(part.layout, place)) {
        if (peer.rank == place.rank) continue;
        for (const Box& box : part.layout.used(peer)) {
          transfer.send(peer.rank, to_send(part, box), transfer_dtype(weight));
        }
        for (const Piece& piece : part.used) {
          transfer.receive(peer.rank, piece.within(part.layout.stored(peer)),
                           transfer_dtype(weight));
        }
      }
    }
  }
  return [wait = transfer.start(mesh.weight_communicator()), joined, weights] {
    wait();
    Tensors converted;
    for (size_t index = 0; index < joined.size(); ++index) {
      const Tensor& used = joined[index];
      converted.push_back(weights[index].is_converted_by_kernels ? used
                                                                 : used.to(weights[index].type));
    }
    return converted;
  };
}

Tensor make_accumulator(const Mesh& mesh, const Stored& gradient) {
  if (gradient.fused_layout->is_used_as_stored(mesh.place()))
    return as_used(gradient, mesh.place());
  return gradient.flat.new_zeros(gradient.fused_layout->used_shape(mesh.place()));
}

Pending<void> reduce(const Mesh& mesh, const std::vector<Stored>& gradients,
                     const Tensors& accumulators) {
  const MeshCoordinate& place = mesh.place();
  Transfer transfer(Arrival::adds);
  for (size_t index = 0; index < gradients.size(); ++index) {
    const bool in_place = gradients[index].fused_layout->is_used_as_stored(place);
    if (in_place && mesh.shape().ranks() == 1) continue;
    for (const Part& part : parts_of(gradients[index], place, accumulators[index])) {
      if (!in_place) {
        for_own_share(part.stored, part.used,
                      [](const Tensor& stored, const Tensor& used) { stored.add_(used); });
      }
      for (const MeshCoordinate& peer : sharers_of(part.layout, place)) {
        if (peer.rank == place.rank || !add_up(part.layout, place, peer)) continue;
        for (const Piece& piece : part.used) {
          transfer.send(peer.rank, piece.within(part.layout.stored(peer)), at::kFloat);
        }
        for (const Box& box : part.layout.used(peer)) {
          transfer.receive(peer.rank, part.stored.within(box), at::kFloat);
        }
      }
    }
  }
  return transfer.start(mesh.weight_communicator());
}

Pending<void> settle(const Mesh& mesh, const std::vector<Stored>& gradients) {
  const MeshCoordinate& place = mesh.place();
  Transfer transfer(Arrival::adds);
  Tensors handed_over;
  for (const Stored& gradient : gradients) {
    if (!gradient.fused_layout->is_replicated(mesh.shape())) continue;
    for (const Part& part : parts_of(gradient, place)) {
      const Tensor owned = part.stored.within(part.layout.owned(place));
      for (const MeshCoordinate& peer : replicas_of(part.layout, place)) {
        const Tensor theirs = part.stored.within(part.layout.owned(peer));
        if (theirs.defined()) handed_over.push_back(theirs);
        if (!add_up(part.layout, place, peer)) continue;
        transfer.send(peer.rank, theirs, at::kFloat);
        transfer.receive(peer.rank, owned, at::kFloat);
      }
    }
  }
  return [wait = transfer.start(mesh.weight_communicator()), handed_over] {
    wait();
    for (const Tensor& rows : handed_over) rows.zero_();
  };
}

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

}  // namespace weft
