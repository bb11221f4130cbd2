#pragma once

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
  /// The transport's rank 0 is the job's rank `first_rank`.
  GpuCommunicator(Gpu& gpu, std::unique_ptr<GpuTransport> transport, int first_rank,
                  Communicator& for_hosts);

  Pending<void> exchange(const Messages& outgoing, const Messages& incoming) override;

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
  std::unique_ptr<GpuTransport> transport_;
  int first_rank_;
  Communicator& for_hosts_;
  SideStream stream_;
  std::shared_ptr<Traffic> traffic_;
  std::jthread follower_;
};

}  // namespace weft
