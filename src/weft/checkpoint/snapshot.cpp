#include "weft/checkpoint/snapshot.h"

#include <sys/mman.h>

#include <ATen/ops/from_blob.h>

#include "weft/kernels/cuda/gpu.h"
#include "weft/kernels/streams.h"
#include "weft/mesh/whole_rows.h"

namespace weft {
namespace {

/// Allocates outside the arena, which would never return the memory to the system.
Tensor temporary_host_copy(const Tensor& tensor) {
  constexpr size_t least_mapped_bytes = 64 << 10;
  const size_t bytes = tensor.nbytes();
  if (bytes < least_mapped_bytes) return copy_to_host(tensor);
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  madvise(memory, bytes, MADV_HUGEPAGE);
  const auto unmap = [bytes](void* start) { munmap(start, bytes); };
  return at::from_blob(memory, tensor.sizes(), unmap, tensor.scalar_type()).copy_(tensor);
}

}  // namespace

Snapshot::Snapshot(const std::vector<Set>& sets) {
  if (own_gpu() != nullptr) wait_for_device(own_gpu()->device());
  for (const Set& set : sets) {
    std::vector<Part>& parts = sets_.emplace_back();
    for (const Parameter& each : set) {
      parts.push_back(
          {each.stored, *each.layout, each.box, each.value.scalar_type(), values_.size()});
      values_.push_back(each.tiling ? Tensor() : each.value);
      if (!each.tiling) continue;
      parts.back().boxes_by_host = boxes_by_host_of(*each.tiling, /*each_once=*/true);
      parts.back().pieces = each.tiling->download(each.value);
    }
  }
}

std::vector<TensorInfo> Snapshot::list(size_t set) const {
  std::vector<TensorInfo> tensors;
  for (const Part& part : sets_[set]) {
    tensors.push_back({part.stored.name, part.type, part.stored.shape});
  }
  return tensors;
}

Tensor Snapshot::collect_block(const Mesh& mesh, const Part& part, const Box& block) const {
  if (!part.boxes_by_host.empty())
    return collect(mesh, part.boxes_by_host, block, part.pieces, part.type);
  std::unique_lock lock(mutex_);
  Tensor owned = Piece{part.box, values_[part.index]}.within(block);
  if (owned.defined()) owned = copy_to_host(owned);
  lock.unlock();
  return collect(mesh, part.layout, block, owned, part.type);
}

void Snapshot::stream(const Mesh& mesh, size_t set, const Write& write) {
  for (Part& part : sets_[set]) {
    for (const Box& block : row_blocks(part.stored.shape)) {
      const Tensor rows = collect_block(mesh, part, block);
      if (mesh.is_first()) write(part.stored, rows);
      count_block();
    }
    release(part);
  }
}

FileSums Snapshot::write_in_parallel(const Mesh& mesh, size_t set, ParallelWriter& writer) {
  int64_t offset = 0;
  for (Part& part : sets_[set]) {
    const int64_t height = part.stored.shape.front();
    const auto row_bytes =
        static_cast<int64_t>(part.stored.elements() / height * c10::elementSize(part.type));
    const auto owned = [&](Range rows) {
      count_block();
      const std::scoped_lock lock(mutex_);
      return copy_to_host(rows_of(values_[part.index], rows.shifted(-part.box.front().begin)));
    };
    collect_in_parallel(mesh, part.layout, owned, [&](Range rows, const Tensor& values) {
      writer.write(offset + rows.begin * row_bytes, values);
    });
    offset += height * row_bytes;
    release(part);
  }
  return writer.finish(offset);
}

void Snapshot::count_block() {
  ++progress_;
  progress_.notify_all();
}

void Snapshot::release(Part& part) {
  part.pieces.clear();
  const std::scoped_lock lock(mutex_);
  values_[part.index].reset();
}

int64_t Snapshot::attached_bytes() const {
  const std::scoped_lock lock(mutex_);
  int64_t bytes = 0;
  for (const Tensor& values : values_) bytes += values.defined() ? values.nbytes() : 0;
  return is_detached_ ? 0 : bytes;
}

// Copies from the last tensor backwards, while the saving thread works forwards.
void Snapshot::detach() {
  for (size_t index = values_.size(); index-- > 0;) {
    std::unique_lock lock(mutex_);
    const Tensor original = values_[index];
    if (is_detached_ || !original.defined()) break;
    lock.unlock();
    const Tensor copy = temporary_host_copy(original);
    lock.lock();
    if (values_[index].defined()) values_[index] = copy;
  }
  const std::scoped_lock lock(mutex_);
  is_detached_ = true;
}

}  // namespace weft
