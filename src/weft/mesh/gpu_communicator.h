#pragma once

#include <optional>
#include <thread>

#include "weft/kernels/cuda/gpu.h"
#include "weft/kernels/streams.h"
#include "weft/mesh/communicator.h"

namespace weft {

/// Sets NCCL's variables, unless the user has. Call it before the first use of NCCL.
void configure_nccl(bool is_one_host);

/// Carries tensors between GPUs on a stream of its own, and leaves those of the host to another
/// link.
class GpuCommunicator final : public Communicator {
 public:
  /// The wire counts its ranks from `first_rank`.
  GpuCommunicator(Gpu& gpu, std::unique_ptr<GpuTransport> transport, int first_rank,
                  Communicator& for_hosts);

  Pending<void> exchange(const Messages& outgoing, const Messages& incoming) override;

  /// Gives the number, from 1, of the oldest exchange that the GPU has not been seen to finish.
  /// Throws if the wire has failed. Any thread may call it, even after the link's end, and it never
  /// enters CUDA, where a stuck GPU could hold it.
  using Watch = std::function<std::optional<int64_t>()>;
  Watch watch() const;

 private:
  struct Traffic;

  /// Looks for finished exchanges, until it is stopped or the wire fails.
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
