#include "weft/mesh/gpu_communicator.h"

#include <atomic>
#include <deque>
#include <mutex>

#include <c10/core/Event.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "weft/base/error.h"
#include "weft/base/log.h"

namespace weft {

void configure_nccl(bool is_one_host) {
  log::reserve_standard_output();  // NCCL writes its log there.
  // On one host, keep NCCL from looking for an external network interface.
  if (is_one_host) setenv("NCCL_SOCKET_IFNAME", "lo", /*overwrite=*/0);
  // Weights and activations each have a communicator and a stream. All ranks launch them in the
  // same order, and this makes the GPUs keep that order; otherwise two ranks could deadlock.
  setenv("NCCL_LAUNCH_ORDER_IMPLICIT", "1", /*overwrite=*/0);
}

struct GpuCommunicator::Traffic {
  /// Marks the end of an exchange in the current stream.
  void note_exchange(at::Device device) {
    c10::Event end(device.type());
    end.record(c10::impl::VirtualGuardImpl(device.type()).getStream(device));
    ++started;
    const std::scoped_lock lock(mutex);
    ends.push_back(std::move(end));
  }

  /// Counts the finished exchanges, and returns whether any is still running.
  bool count_finished() {
    const std::scoped_lock lock(mutex);
    for (; !ends.empty() && ends.front().query(); ++finished) ends.pop_front();
    return !ends.empty();
  }

  std::mutex mutex;
  std::deque<c10::Event> ends;
  std::atomic<int64_t> started = 0;
  std::atomic<int64_t> finished = 0;
  std::exception_ptr failure;  ///< written once, before `has_failed`
  std::atomic<bool> has_failed = false;
};

GpuCommunicator::GpuCommunicator(Gpu& gpu, Group ranks, std::unique_ptr<GpuTransport> transport,
                                 Communicator& for_hosts)
    : gpu_(gpu),
      ranks_(std::move(ranks)),
      for_hosts_(for_hosts),
      stream_(gpu.device()),
      traffic_(std::make_shared<Traffic>()),
      follower_([this](const std::stop_token& stop) { follow(stop); }) {
  add_group(ranks_, std::move(transport));
}

void GpuCommunicator::add_group(const Group& group, std::unique_ptr<GpuTransport> transport) {
  const std::scoped_lock lock(mutex_);
  transports_.emplace(group, std::move(transport));
}

void GpuCommunicator::follow(const std::stop_token& stop) const {
  constexpr std::chrono::milliseconds interval(50);
  try {
    // A new thread would initialize GPU 0, and so would a device guard that restores it.
    c10::impl::VirtualGuardImpl(gpu_.device().type()).setDevice(gpu_.device());
    for (; !stop.stop_requested(); std::this_thread::sleep_for(interval)) {
      if (!traffic_->count_finished()) continue;
      const std::scoped_lock lock(mutex_);
      for (const auto& [group, transport] : transports_) {
        if (const std::string fault = transport->fault(); !fault.empty())
          fail("the connection between the GPUs failed: {}.\nNCCL_DEBUG=INFO shows more.", fault);
      }
    }
  } catch (const std::exception&) {
    traffic_->failure = std::current_exception();
    traffic_->has_failed = true;
  }
}

Pending<void> GpuCommunicator::exchange(const Messages& outgoing, const Messages& incoming) {
  Tensors tensors;
  for (const Messages* side : {&outgoing, &incoming}) {
    for (const Message& message : *side) tensors.push_back(message.tensor);
  }
  const auto is_on_host = [](const Tensor& tensor) { return tensor.is_cpu(); };
  if (std::ranges::all_of(tensors, is_on_host)) return for_hosts_.exchange(outgoing, incoming);
  if (std::ranges::any_of(tensors, is_on_host)) fail("an exchange mixes host and GPU tensors.");

  const auto buffers_of = [&](const Messages& messages, Use use) {
    std::vector<GpuTransport::Buffer> buffers;
    for (const auto& [peer, tensor] : messages) {
      buffers.push_back({peer - ranks_.front(), gpu_.address_of(tensor, use),
                         static_cast<int64_t>(tensor.nbytes())});
    }
    return buffers;
  };
  return stream_.start(std::move(tensors), [&] {
    transports_.at(ranks_)->exchange(buffers_of(outgoing, Use::reads),
                                     buffers_of(incoming, Use::writes));
    traffic_->note_exchange(gpu_.device());
  });
}

bool GpuCommunicator::has_group(const Group& group, at::Device device) const {
  return !device.is_cpu() && transports_.contains(group);
}

Pending<void> GpuCommunicator::run(Collective collective, const Group& group,
                                   const Tensor& tensor) {
  return stream_.start({tensor}, [&] {
    transports_.at(group)->run(collective, gpu_.address_of(tensor, Use::writes),
                               static_cast<int64_t>(tensor.nbytes()), tensor.scalar_type());
    traffic_->note_exchange(gpu_.device());
  });
}

GpuCommunicator::Watch GpuCommunicator::watch() const {
  return [traffic = traffic_]() -> std::optional<int64_t> {
    if (traffic->has_failed) std::rethrow_exception(traffic->failure);
    const int64_t finished = traffic->finished;
    return finished < traffic->started ? std::optional(finished + 1) : std::nullopt;
  };
}

}  // namespace weft
