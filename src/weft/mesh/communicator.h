#pragma once

#include <memory>
#include <string>

#include "weft/kernels/pending.h"
#include "weft/kernels/tensor.h"

namespace weft {

/// Point-to-point transport of tensors between ranks. Every collective is built on `exchange`,
/// since Gloo's all-gather refuses uneven pieces and its reduce-scatter is a full all-reduce.
class Communicator {
 public:
  struct Message {
    int peer;
    Tensor tensor;  ///< contiguous, and not empty
  };
  using Messages = std::vector<Message>;

  virtual ~Communicator() = default;

  /// Messages between two ranks are matched in the order in which both list them. The tensors of
  /// one call are either all on the host, or all on GPUs at both ends.
  virtual Pending<void> exchange(const Messages& outgoing, const Messages& incoming) = 0;
};

}  // namespace weft
