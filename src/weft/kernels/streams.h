#pragma once

#include <optional>

#include <c10/core/Stream.h>

#include "weft/kernels/pending.h"
#include "weft/kernels/tensor.h"

// Host-device transfers that overlap with compute. On the CPU all of these are synchronous.

namespace weft {

/// Copies a small host tensor to the device through pinned memory, without blocking the host.
Tensor upload(const Tensor& tensor, at::Device device);

/// A cached `upload`, for a read-only tensor that every layer asks for. Without the cache, even a
/// small copy would queue behind the weights that are being fetched.
Tensor upload_once(const Tensor& tensor, at::Device device);

/// Allocates pinned host memory, which the device can copy to and from asynchronously.
Tensor empty_pinned(at::IntArrayRef shape, DType type, at::Device device);

/// Returns a contiguous host copy of a tensor that no stream is still writing. The copy does not
/// queue behind the compute stream, so another thread can save while the model trains.
Tensor copy_to_host(const Tensor& tensor);

/// Blocks the host until the current stream has finished its queued work.
void wait_for_device(at::Device device);

/// Marks a scope in which a thread waits on CUDA or NCCL. Both spin while they wait, and that CPU
/// time must not be mistaken for progress.
class BusyWait {
 public:
  BusyWait();
  ~BusyWait();
  BusyWait(const BusyWait&) = delete;
  BusyWait& operator=(const BusyWait&) = delete;

  /// The sequence number, from 1, of the latest wait to begin; 0 if all waits have ended.
  static int64_t current();
};

/// A stream whose work overlaps with the compute stream.
class SideStream {
 public:
  explicit SideStream(at::Device device);

  /// Queues `work` after everything that is already on the current stream. `uses` lists the
  /// existing tensors that the work touches. They are kept alive until the current stream has been
  /// told to wait for the work, because the allocator tracks only that stream and could otherwise
  /// reuse their memory too early.
  Pending<void> start(Tensors uses, const std::function<void()>& work) const;

 private:
  std::optional<c10::Stream> stream_;
};

/// Moves offloaded state between pinned host memory and the device. The two directions overlap.
class HostOffloader {
 public:
  explicit HostOffloader(at::Device device) : device_(device), inward_(device), outward_(device) {}

  /// Copies the tensors to the device. A tensor that is already there is returned as it is.
  Pending<Tensors> fetch(const Tensors& host_tensors) const;

  /// Copies the results of `fetch` back into `host_tensors`. Wait for it before fetching them
  /// again.
  Pending<void> put_back(const Tensors& fetched, const Tensors& host_tensors) const;

 private:
  at::Device device_;
  SideStream inward_;
  SideStream outward_;
};

}  // namespace weft
