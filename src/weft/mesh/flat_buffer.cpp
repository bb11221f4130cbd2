#include "weft/mesh/flat_buffer.h"

namespace weft {
namespace {

constexpr int64_t flat_alignment = 64;

int64_t bytes_in(const Box& box, DType type) {
  return elements_of(box) * static_cast<int64_t>(c10::elementSize(type));
}

}  // namespace

FlatBuffer::FlatBuffer(const MeshCoordinate& place, Communicator::Group group)
    : place_(place), group_(std::move(group)) {}

size_t FlatBuffer::reserve(const Layout& layout, ShardOf shard_of, DType type) {
  Slot& slot = slots_.emplace_back(Slot{.offset = row_bytes_, .type = type});
  int64_t largest = 0;
  for (const int rank : group_) {
    slot.shards.push_back((layout.*shard_of)({place_.shape, rank}));
    largest = std::max(largest, bytes_in(slot.shards.back(), type));
  }
  row_bytes_ += round_up(largest, flat_alignment);
  return slots_.size() - 1;
}

void FlatBuffer::allocate(const Tensor& like) {
  bytes_ = like.new_empty({std::ssize(group_), row_bytes_}, at::kByte);
}

Tensor FlatBuffer::shards_of(const Slot& slot, Range ranks) const {
  const Box& shard = slot.shards[ranks.begin];
  Shape shape = shape_of(shard);
  shape.insert(shape.begin(), ranks.size());
  if (elements_of(shard) == 0) return bytes_.new_empty(shape, slot.type);
  return rows_of(bytes_, ranks)
      .narrow(1, slot.offset, bytes_in(shard, slot.type))
      .view(slot.type)
      .view(shape);
}

Tensor FlatBuffer::own(size_t slot) const {
  const int64_t index = std::ranges::find(group_, place_.rank) - group_.begin();
  return shards_of(slots_[slot], {index, index + 1})[0];
}

void FlatBuffer::for_each_run(
    const Slot& slot, const Piece& piece,
    const std::function<void(const Tensor&, const Tensor&)>& visit) const {
  for (Range run; run.end < std::ssize(group_);) {
    run = {run.end, run.end + 1};
    const Box& first = slot.shards[run.begin];
    const Box common = overlap(first, piece.box);
    if (elements_of(common) == 0) continue;
    Box all = common;
    Box next = first;
    for (; common.front() == first.front() && run.end < std::ssize(group_); ++run.end) {
      next.front() = next.front().shifted(first.front().size());
      if (slot.shards[run.end] != next || next.front().end > piece.box.front().end) break;
      all.front().end = next.front().end;
    }
    Tensor here = shards_of(slot, run);
    for (int64_t dim = 0; dim < std::ssize(common); ++dim)
      here = here.narrow(dim + 1, common[dim].begin - first[dim].begin, common[dim].size());
    visit(here, piece.within(all).unflatten(0, {run.size(), common.front().size()}));
  }
}

void FlatBuffer::write(size_t slot, const Piece& piece) const {
  for_each_run(slots_[slot], piece,
               [](const Tensor& here, const Tensor& there) { here.copy_(there); });
}

void FlatBuffer::read(size_t slot, const Piece& piece) const {
  for_each_run(slots_[slot], piece,
               [](const Tensor& here, const Tensor& there) { there.copy_(here); });
}

Pending<void> FlatBuffer::start(Collective collective, Communicator& communicator) const {
  if (row_bytes_ == 0) return [] {};
  const bool sums = collective != Collective::all_gather;
  return communicator.run(collective, group_, sums ? bytes_.view(slots_.front().type) : bytes_);
}

}  // namespace weft
