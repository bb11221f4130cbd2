#include "weft/mesh/gpu_link.h"

#include <deque>
#include <mutex>

#include <c10/core/DeviceGuard.h>
#include <c10/core/Event.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "weft/base/error.h"

namespace weft {

struct GpuLink::Traffic {
  /// Marks the end of an exchange in the current stream.
  void note_exchange() {
    c10::Event end(device.type());
    end.record(c10::impl::VirtualGuardImpl(device.type()).getStream(device));
    const std::scoped_lock lock(mutex);
    ends.push_back(std::move(end));
  }

  std::optional<int64_t> oldest_unfinished() {
    const c10::DeviceGuard guard(device);  // A new thread would open the first GPU.
    const std::scoped_lock lock(mutex);
    for (; !ends.empty() && ends.front().query(); ++finished) ends.pop_front();
    if (ends.empty()) return std::nullopt;
    if (const std::string fault = wire->fault(); !fault.empty()) {
      fail("the link between the GPUs failed: {}.\nNCCL_DEBUG=INFO shows more.", fault);
    }
    return finished + 1;
  }

  at::Device device;
  std::unique_ptr<Wire> wire;
  std::mutex mutex;
  std::deque<c10::Event> ends;
  int64_t finished = 0;
};

GpuLink::GpuLink(Gpu& gpu, std::unique_ptr<Wire> wire, Link& for_hosts)
    : gpu_(gpu),
      for_hosts_(for_hosts),
      stream_(gpu.device()),
      traffic_(new Traffic{gpu.device(), std::move(wire)}) {}

Pending<void> GpuLink::exchange(const Messages& outgoing, const Messages& incoming) {
  Tensors tensors;
  for (const Messages* side : {&outgoing, &incoming}) {
    for (const Message& message : *side) tensors.push_back(message.tensor);
  }
  const auto is_on_host = [](const Tensor& tensor) { return tensor.is_cpu(); };
  if (std::ranges::all_of(tensors, is_on_host)) return for_hosts_.exchange(outgoing, incoming);
  if (std::ranges::any_of(tensors, is_on_host)) fail("an exchange has tensors of two devices.");

  const auto parcels_of = [&](const Messages& messages, Use use) {
    std::vector<Wire::Parcel> parcels;
    for (const auto& [peer, tensor] : messages) {
      parcels.push_back(
          {peer, gpu_.address_of(tensor, use), static_cast<int64_t>(tensor.nbytes())});
    }
    return parcels;
  };
  return stream_.start(std::move(tensors), [&] {
    traffic_->wire->exchange(parcels_of(outgoing, Use::reads), parcels_of(incoming, Use::writes));
    traffic_->note_exchange();
  });
}

GpuLink::Watch GpuLink::watch() const {
  return [weak = std::weak_ptr(traffic_)]() -> std::optional<int64_t> {
    const std::shared_ptr<Traffic> traffic = weak.lock();
    return traffic ? traffic->oldest_unfinished() : std::nullopt;
  };
}

}  // namespace weft
