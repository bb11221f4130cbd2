#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "weft/kernels/cuda/gpu.h"
#include "weft/kernels/streams.h"
#include "weft/mesh/communicator.h"

namespace weft {

/// Sets NCCL's environment variables, unless the user has set them. Call it before using NCCL.
void configure_nccl(bool is_one_host);

/// Sends GPU tensors on its own CUDA stream, and delegates host tensors to `for_hosts`.
class GpuCommunicator final : public Communicator {
 public:
  /// `transport` connects `ranks`, which are consecutive.
  GpuCommunicator(Gpu& gpu, Group ranks, std::unique_ptr<GpuTransport> transport,
                  Communicator& for_hosts);

  /// Adds a transport for the collectives of some of the ranks. It shares the stream.
  void add_group(const Group& group, std::unique_ptr<GpuTransport> transport);

  Pending<void> exchange(const Messages& outgoing, const Messages& incoming) override;
  bool has_group(const Group& group, at::Device device) const override;
  Pending<void> run(Collective collective, const Group& group, const Tensor& tensor) override;

  /// Returns the number, from 1, of the oldest exchange not yet seen to finish on the GPU. Throws
  /// if the transport has failed. Any thread may call it, even after the communicator is destroyed.
  /// It makes no CUDA call, since a stuck GPU could block one.
  using Watch = std::function<std::optional<int64_t>()>;
  Watch watch() const;

 private:
  struct Traffic;

  /// Polls for finished exchanges until it is stopped or the transport fails.
  void follow(const std::stop_token& stop) const;

  Gpu& gpu_;
  Group ranks_;
  mutable std::mutex mutex_;  ///< between `add_group` and `follow`
  std::map<Group, std::unique_ptr<GpuTransport>> transports_;
  Communicator& for_hosts_;
  SideStream stream_;
  std::shared_ptr<Traffic> traffic_;
  std::jthread follower_;
};

}  // namespace weft
