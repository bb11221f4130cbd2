#include "weft/mesh/redistribute.h"

#include "weft/mesh/transfer.h"
#include "weft/mesh/weight_groups.h"

namespace weft {
namespace {

/// The other ranks along the axes.
std::vector<MeshCoordinate> peers_along(const Axes& axes, const MeshCoordinate& place) {
  std::vector<MeshCoordinate> peers = place.along(axes);
  std::erase_if(peers, [&](const MeshCoordinate& peer) { return peer.rank == place.rank; });
  return peers;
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

Tensor as_used(const Stored& tensor, const MeshCoordinate& place) {
  return tensor.flat.view(tensor.fused_layout->used_shape(place));
}

Tensor new_used(const Stored& weight, const MeshCoordinate& place) {
  return weight.flat.new_empty(weight.fused_layout->used_shape(place), transfer_dtype(weight));
}

/// Some rows of a piece, which may be none.
Piece with_rows(const Piece& piece, Range rows) {
  Piece part{piece.box, rows_of(piece.values, rows.shifted(-piece.box.front().begin))};
  part.box.front() = rows;
  return part;
}

Piece owned_piece(const WeightPart& part, const MeshCoordinate& place) {
  return with_rows(part.stored, part.layout.owned(place).front());
}

/// Sends from this rank's used piece if it matches, since that already has the right dtype.
Tensor to_send(const WeightPart& part, const Box& wanted) {
  for (const Piece& piece : part.used) {
    if (piece.box == wanted) return piece.within(part.stored.box);
  }
  return part.stored.within(wanted);
}

/// Returns the tensor that the values will arrive in.
Tensor gather_by_messages(const Stored& weight, const MeshCoordinate& place, Transfer& transfer) {
  const bool in_place = weight.fused_layout->is_used_as_stored(place);
  Tensor joined = in_place ? as_used(weight, place) : new_used(weight, place);
  if (in_place && place.shape.ranks() == 1) return joined;  // Stacked experts have many parts.
  for (const WeightPart& part : parts_of(weight, place, joined)) {
    if (!in_place) {
      for_own_share(part.stored, part.used,
                    [](const Tensor& stored, const Tensor& used) { used.copy_(stored); });
    }
    for (const MeshCoordinate& peer : peers_along(part.layout.sharding_axes(), place)) {
      for (const Box& box : part.layout.used(peer))
        transfer.send(peer.rank, to_send(part, box), transfer_dtype(weight));
      for (const Piece& piece : part.used)
        transfer.receive(peer.rank, piece.within(part.layout.stored(peer)), transfer_dtype(weight));
    }
  }
  return joined;
}

void reduce_by_messages(const Stored& gradient, const Tensor& accumulator,
                        const MeshCoordinate& place, Transfer& transfer) {
  const bool in_place = gradient.fused_layout->is_used_as_stored(place);
  if (in_place && place.shape.ranks() == 1) return;
  for (const WeightPart& part : parts_of(gradient, place, accumulator)) {
    if (!in_place) {
      for_own_share(part.stored, part.used,
                    [](const Tensor& stored, const Tensor& used) { stored.add_(used); });
    }
    for (const MeshCoordinate& peer : peers_along(part.layout.sharding_axes(), place)) {
      if (!add_up(part.layout, place, peer)) continue;
      for (const Piece& piece : part.used)
        transfer.send(peer.rank, piece.within(part.layout.stored(peer)), gradient.type);
      for (const Box& box : part.layout.used(peer))
        transfer.receive(peer.rank, part.stored.within(box), gradient.type);
    }
  }
}

/// Starts both kinds of traffic. Once all has arrived, it calls `unpack` with each tensor's index.
Pending<void> start_both(const Mesh& mesh, const WeightGroups& groups, const Transfer& transfer,
                         size_t tensors, std::function<void(size_t index)> unpack) {
  Pending<void> collectives = groups.start();
  return [collectives, messages = transfer.start(mesh.weight_communicator()), tensors,
          unpack = std::move(unpack)] {
    collectives();
    messages();
    for (size_t index = 0; index < tensors; ++index) unpack(index);
  };
}

}  // namespace

Pending<void> refresh(const Mesh& mesh, const std::vector<Stored>& weights) {
  const MeshCoordinate& place = mesh.place();
  const auto groups = std::make_shared<WeightGroups>(mesh, Move::refresh, weights);
  Transfer transfer;
  for (size_t index = 0; index < weights.size(); ++index) {
    groups->for_each_part(index, {}, [&](const auto& part, const auto& buffer, size_t slot) {
      buffer.own(slot).copy_(owned_piece(part, place).values);
    });
    if (groups->has(index)) continue;
    const DType type = transfer_dtype(weights[index]);
    for (const WeightPart& part : parts_of(weights[index], place)) {
      const Tensor owned = owned_piece(part, place).values;
      for (const MeshCoordinate& peer : peers_along(part.layout.replicating_axes(), place)) {
        transfer.send(peer.rank, owned, type);
        transfer.receive(peer.rank, part.stored.within(part.layout.owned(peer)), type);
      }
    }
  }
  return start_both(mesh, *groups, transfer, weights.size(), [groups, place](size_t index) {
    groups->for_each_part(index, {}, [&](const auto& part, const auto& buffer, size_t slot) {
      // The owner keeps its own values, which may be more exact.
      const Range stored = part.stored.box.front();
      const Range owned = part.layout.owned(place).front();
      buffer.read(slot, with_rows(part.stored, {stored.begin, owned.begin}));
      buffer.read(slot, with_rows(part.stored, {owned.end, stored.end}));
    });
  });
}

Pending<Tensors> gather(const Mesh& mesh, const std::vector<Stored>& weights) {
  const MeshCoordinate& place = mesh.place();
  const auto groups = std::make_shared<WeightGroups>(mesh, Move::gather, weights);
  const auto results = std::make_shared<Tensors>(weights.size());
  Transfer transfer;
  for (size_t index = 0; index < weights.size(); ++index) {
    groups->for_each_part(index, {}, [](const auto& part, const auto& buffer, size_t slot) {
      buffer.own(slot).copy_(part.stored.values);
    });
    if (!groups->has(index))
      (*results)[index] = gather_by_messages(weights[index], place, transfer);
  }
  const auto unpack = [groups, results, weights, place](size_t index) {
    Tensor& used = (*results)[index];
    // Allocated only now, when the block before has been freed.
    if (groups->has(index)) used = new_used(weights[index], place);
    groups->for_each_part(index, used, [](const auto& part, const auto& buffer, size_t slot) {
      for (const Piece& piece : part.used) buffer.read(slot, piece);
    });
    if (!weights[index].is_converted_by_kernels) used = used.to(weights[index].type);
  };
  return [wait = start_both(mesh, *groups, transfer, weights.size(), unpack), results] {
    wait();
    return *results;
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
  const auto groups = std::make_shared<WeightGroups>(mesh, Move::reduce, gradients);
  Transfer transfer(Arrival::adds);
  for (size_t index = 0; index < gradients.size(); ++index) {
    if (!groups->has(index)) {
      reduce_by_messages(gradients[index], accumulators[index], place, transfer);
      continue;
    }
    groups->for_each_part(index, accumulators[index],
                          [](const auto& part, const auto& buffer, size_t slot) {
                            for (const Piece& piece : part.used) buffer.write(slot, piece);
                          });
    // Such an accumulator is the stored gradient itself, so the sum will include that.
    if (gradients[index].fused_layout->is_used_as_stored(place)) gradients[index].flat.zero_();
  }
  return start_both(mesh, *groups, transfer, gradients.size(), [groups](size_t index) {
    groups->for_each_part(index, {}, [](const auto& part, const auto& buffer, size_t slot) {
      part.stored.values.add_(buffer.own(slot));
    });
  });
}

Pending<void> settle(const Mesh& mesh, const std::vector<Stored>& gradients) {
  const MeshCoordinate& place = mesh.place();
  const auto groups = std::make_shared<WeightGroups>(mesh, Move::settle, gradients);
  Transfer transfer(Arrival::adds);
  std::vector<Tensors> handed_over(gradients.size());
  for (size_t index = 0; index < gradients.size(); ++index) {
    const Stored& gradient = gradients[index];
    groups->for_each_part(index, {}, [](const auto& part, const auto& buffer, size_t slot) {
      buffer.write(slot, part.stored);
    });
    if (groups->has(index)) handed_over[index] = {gradient.flat};
    if (groups->has(index) || !gradient.fused_layout->is_replicated(mesh.shape())) continue;
    for (const WeightPart& part : parts_of(gradient, place)) {
      const Tensor owned = owned_piece(part, place).values;
      for (const MeshCoordinate& peer : peers_along(part.layout.replicating_axes(), place)) {
        const Tensor theirs = part.stored.within(part.layout.owned(peer));
        if (theirs.defined()) handed_over[index].push_back(theirs);
        if (!add_up(part.layout, place, peer)) continue;
        transfer.send(peer.rank, theirs, gradient.type);
        transfer.receive(peer.rank, owned, gradient.type);
      }
    }
  }
  const auto unpack = [groups, handed_over, place](size_t index) {
    for (const Tensor& rows : handed_over[index]) rows.zero_();
    groups->for_each_part(index, {}, [&](const auto& part, const auto& buffer, size_t slot) {
      owned_piece(part, place).values.copy_(buffer.own(slot));
    });
  };
  return start_both(mesh, *groups, transfer, gradients.size(), unpack);
}

}  // namespace weft
