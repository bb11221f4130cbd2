#pragma once

#include <optional>

#include "weft/kernels/cuda/gpu.h"
#include "weft/kernels/streams.h"
#include "weft/mesh/link.h"

namespace weft {

/// Carries tensors between GPUs on a stream of its own, and leaves those of the host to another
/// link.
class GpuLink final : public Link {
 public:
  GpuLink(Gpu& gpu, std::unique_ptr<Wire> wire, Link& for_hosts);

  Pending<void> exchange(const Messages& outgoing, const Messages& incoming) override;

  /// Gives the number, from 1, of the oldest exchange that the GPU has not finished. Throws if the
  /// wire has failed. Any thread may call it, even after the link's end.
  using Watch = std::function<std::optional<int64_t>()>;
  Watch watch() const;

 private:
  struct Traffic;

  Gpu& gpu_;
  Link& for_hosts_;
  SideStream stream_;
  std::shared_ptr<Traffic> traffic_;
};

}  // namespace weft
