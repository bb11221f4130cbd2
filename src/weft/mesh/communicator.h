#pragma once

#include <memory>
#include <string>

#include "weft/base/error.h"
#include "weft/kernels/collective.h"
#include "weft/kernels/pending.h"
#include "weft/kernels/tensor.h"

namespace weft {

/// Carries tensors between ranks. Every collective can be built on `exchange`. With Gloo all are:
/// its own reduce-scatter takes over twice as long, and its all-gather is not reliably faster.
class Communicator {
 public:
  struct Message {
    int peer;
    Tensor tensor;  ///< contiguous, and not empty
  };
  using Messages = std::vector<Message>;
  /// Some ranks, in ascending order, with this one among them.
  using Group = std::vector<int>;

  virtual ~Communicator() = default;

  /// Messages between two ranks are matched in the order in which both list them. The tensors of
  /// one call are either all on the host, or all on GPUs at both ends.
  virtual Pending<void> exchange(const Messages& outgoing, const Messages& incoming) = 0;

  /// Whether `run` works for these ranks and that device. They all get the same answer.
  virtual bool has_group(const Group& /*group*/, at::Device /*device*/) const { return false; }

  /// The tensor is contiguous, and not empty. Sums are in its dtype: float32 or bfloat16.
  virtual Pending<void> run(Collective /*collective*/, const Group& /*group*/,
                            const Tensor& /*tensor*/) {
    fail("this communicator has no collectives.");
  }
};

}  // namespace weft
