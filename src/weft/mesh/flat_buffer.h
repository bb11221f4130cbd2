#pragma once

#include "weft/mesh/communicator.h"
#include "weft/mesh/layout.h"

namespace weft {

/// The shards of many tensors in one buffer, with a row for each rank of a group, so that a single
/// all-gather or reduce-scatter moves them all. Each tensor's slot is padded to its largest shard.
class FlatBuffer {
 public:
  FlatBuffer(const MeshCoordinate& place, Communicator::Group group);

  /// `Layout::stored` or `Layout::owned`.
  using ShardOf = Box (Layout::*)(const MeshCoordinate&) const;

  /// Adds a slot, and returns its number. A reduce-scatter needs one `type` for all.
  size_t reserve(const Layout& layout, ShardOf shard_of, DType type);
  /// Call it after the last `reserve`. The buffer is on the device of `like`.
  void allocate(const Tensor& like);

  /// This rank's shard.
  Tensor own(size_t slot) const;

  // These copy between `piece` and all ranks' shards, where they overlap. Equal, adjacent shards
  // take one copy together, so the kernel launches do not grow with the ranks.
  void write(size_t slot, const Piece& piece) const;
  void read(size_t slot, const Piece& piece) const;

  Pending<void> start(Collective collective, Communicator& communicator) const;

 private:
  struct Slot {
    std::vector<Box> shards;
    int64_t offset;
    DType type;
  };

  /// The shards of these ranks, which have one shape, stacked.
  Tensor shards_of(const Slot& slot, Range ranks) const;
  void for_each_run(
      const Slot& slot, const Piece& piece,
      const std::function<void(const Tensor& here, const Tensor& there)>& visit) const;

  MeshCoordinate place_;
  Communicator::Group group_;
  std::vector<Slot> slots_;
  int64_t row_bytes_ = 0;
  Tensor bytes_;
};

}  // namespace weft
