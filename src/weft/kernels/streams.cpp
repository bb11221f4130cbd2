#include "weft/kernels/streams.h"

#include <atomic>
#include <deque>
#include <mutex>

#include <ATen/ops/empty.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <c10/util/accumulate.h>

#include "weft/kernels/cuda/gpu.h"
#include "weft/kernels/kernels.h"
#include "weft/kernels/xla/operators.h"

namespace weft {
namespace {

std::atomic<int64_t> busy_waits_begun = 0;
std::atomic<int64_t> busy_waits_ended = 0;

c10::Stream current_stream(at::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

/// libtorch's pool hands out its 32 streams of each priority round-robin. Only `copy_to_host` uses
/// the normal priority, so it never shares a stream with a `SideStream`.
c10::Stream stream_from_pool(at::Device device, bool is_urgent) {
  return c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device, is_urgent);
}

/// Work on a side stream. The destructor joins it too, for example during stack unwinding.
class SideWork {
 public:
  SideWork(c10::Stream origin, Tensors uses)
      : origin_(origin), uses_(std::move(uses)), event_(origin.device_type()) {}
  SideWork(const SideWork&) = delete;
  SideWork& operator=(const SideWork&) = delete;

  ~SideWork() {
    try {
      join();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a failed GPU has said so
    }
  }

  void run(c10::Stream side, const std::function<void()>& work) {
    event_.record(origin_);
    event_.block(side);
    const c10::StreamGuard guard(side);
    work();
    event_.record(side);
  }

  void join() {
    if (!std::exchange(has_joined_, true)) event_.block(origin_);
    uses_.clear();
  }

 private:
  c10::Stream origin_;
  Tensors uses_;
  c10::Event event_;
  bool has_joined_ = false;
};

Pending<void> copy_beside(const SideStream& stream, const Tensors& sources,
                          const Tensors& targets) {
  const auto stays = [](const Tensor& a, const Tensor& b) { return a.device() == b.device(); };
  if (std::ranges::equal(sources, targets, stays)) return [] {};
  Tensors uses = sources;
  uses.insert(uses.end(), targets.begin(), targets.end());
  return stream.start(std::move(uses), [&] {
    for (size_t index = 0; index < sources.size(); ++index) {
      if (!stays(sources[index], targets[index]))
        targets[index].copy_(sources[index], /*non_blocking=*/true);
    }
  });
}

}  // namespace

Tensor upload(const Tensor& tensor, at::Device device) {
  if (!tensor.defined() || tensor.device() == device) return tensor;
  if (device.is_xla()) return tensor.to(device);
  if (tensor.numel() == 0) return at::empty(tensor.sizes(), tensor.options().device(device));
  // libtorch keeps the pinned copy until the stream is done with it.
  return tensor.contiguous().pin_memory().to(device, tensor.scalar_type(), /*non_blocking=*/true);
}

Tensor upload_once(const Tensor& tensor, at::Device device) {
  constexpr size_t most_kept = 32;
  if (tensor.device() == device) return tensor;
  static std::mutex mutex;
  // Never destroyed, like the GPU object itself.
  static auto& kept = *new std::deque<std::pair<Tensor, Tensor>>;
  const std::scoped_lock lock(mutex);
  for (const auto& [original, copy] : kept) {
    if (original.dtype() == tensor.dtype() && original.equal(tensor)) return copy;
  }
  if (kept.size() == most_kept) kept.pop_back();
  return kept.emplace_front(tensor, upload(tensor, device)).second;
}

TokenPositions TokenPositions::to(at::Device device) const {
  if (segments.device() == device) return *this;
  return {upload(segments, device), upload(positions, device),
          std::make_shared<const TokenPositions>(*this)};
}

Tensor empty_pinned(at::IntArrayRef shape, DType type, at::Device device) {
  const int64_t bytes = c10::multiply_integers(shape) * c10::elementSize(type);
  if (device.is_cpu() || bytes == 0) return at::empty(shape, type);
  return own_gpu()->pinned_bytes(bytes).view(type).view(shape);
}

Tensor copy_to_host(const Tensor& tensor) {
  if (tensor.is_cpu()) return tensor.clone(at::MemoryFormat::Contiguous);
  // One stream for all calls, because the allocator caches memory separately for each stream.
  static const c10::Stream stream = stream_from_pool(tensor.device(), /*is_urgent=*/false);
  const c10::StreamGuard guard(stream);
  return tensor.contiguous().cpu();
}

void wait_for_device(at::Device device) {
  if (device.is_cpu()) return;
  if (device.is_xla()) {
    xla::run();
    xla::wait();
    return;
  }
  const BusyWait wait;
  current_stream(device).synchronize();
}

BusyWait::BusyWait() { ++busy_waits_begun; }

BusyWait::~BusyWait() { ++busy_waits_ended; }

int64_t BusyWait::current() {
  const int64_t begun = busy_waits_begun;
  return begun > busy_waits_ended ? begun : 0;
}

// High priority, so that a collective's kernel does not queue behind the matmuls' thread blocks.
SideStream::SideStream(at::Device device) {
  if (!device.is_cpu() && !device.is_xla()) stream_ = stream_from_pool(device, /*is_urgent=*/true);
}

Pending<void> SideStream::start(Tensors uses, const std::function<void()>& work) const {
  if (!stream_) {
    work();
    return [] {};
  }
  const auto side_work =
      std::make_shared<SideWork>(current_stream(stream_->device()), std::move(uses));
  side_work->run(*stream_, work);
  return [side_work] { side_work->join(); };
}

Pending<Tensors> HostOffloader::fetch(const Tensors& host_tensors) const {
  Tensors fetched;
  for (const Tensor& home : host_tensors) {
    fetched.push_back(
        home.device() == device_ ? home : at::empty(home.sizes(), home.options().device(device_)));
  }
  return [wait = copy_beside(inward_, host_tensors, fetched), fetched]() mutable {
    wait();
    return std::move(fetched);
  };
}

Pending<void> HostOffloader::put_back(const Tensors& fetched, const Tensors& host_tensors) const {
  return copy_beside(outward_, fetched, host_tensors);
}

}  // namespace weft
