#pragma once

#include <optional>

#include <c10/core/Stream.h>

#include "weft/kernels/pending.h"
#include "weft/kernels/tensor.h"

// Moving tensors to and from a device while it computes. On the CPU all of this happens at once.

namespace weft {

/// A small tensor of the host on the device, through pinned memory. The host does not wait.
Tensor upload(const Tensor& tensor, at::Device device);

/// The same for one that each layer asks for anew, and that nobody changes. Its copy is kept for a
/// while, since even a small one would queue behind the weights that are being fetched.
Tensor upload_once(const Tensor& tensor, at::Device device);

/// Memory of the host that the device can copy to and from by itself.
Tensor empty_pinned(at::IntArrayRef shape, DType type, at::Device device);

/// A contiguous copy on the host of a tensor that no stream still writes. It does not queue behind
/// the computing, so another thread may save while the model trains.
Tensor copy_to_host(const Tensor& tensor);

/// The host waits for all that the current stream has been given.
void wait_for_device(at::Device device);

/// Lasts while CUDA or NCCL keep a thread waiting. They spin, which must not pass for progress.
class BusyWait {
 public:
  BusyWait();
  ~BusyWait();
  BusyWait(const BusyWait&) = delete;
  BusyWait& operator=(const BusyWait&) = delete;

  /// The number, from 1, of the last to begin; 0 if all have ended.
  static int64_t current();
};

/// A queue of work beside the device's computing.
class SideStream {
 public:
  explicit SideStream(at::Device device);

  /// Queues `work` behind all that the current stream has been given so far. The tensors that it
  /// `uses` were made before, and are kept until the current stream has been told to wait for it:
  /// so the allocator, which knows only that stream, cannot hand their memory out too early.
  Pending<void> start(Tensors uses, const std::function<void()>& work) const;

 private:
  std::optional<c10::Stream> stream_;
};

/// Carries state that lives in pinned memory to the device and back, both ways at once.
class HostOffloader {
 public:
  explicit HostOffloader(at::Device device) : device_(device), inward_(device), outward_(device) {}

  /// Copies of those tensors that are not on the device, and the others themselves.
  Pending<Tensors> fetch(const Tensors& host_tensors) const;

  /// Writes what `fetch` gave back to its homes. Wait for that before fetching them again.
  Pending<void> put_back(const Tensors& fetched, const Tensors& host_tensors) const;

 private:
  at::Device device_;
  SideStream inward_;
  SideStream outward_;
};

}  // namespace weft
