#pragma once

#include <memory>
#include <string>

#include "weft/kernels/pending.h"
#include "weft/kernels/tensor.h"

namespace weft {

/// Carries tensors between ranks. Every collective is built from its one operation, since Gloo's
/// all-gather refuses uneven pieces and its reduce-scatter is a whole all-reduce.
class Communicator {
 public:
  struct Message {
    int peer;
    Tensor tensor;  ///< contiguous, and not empty
  };
  using Messages = std::vector<Message>;

  virtual ~Communicator() = default;

  /// Messages from one rank to another are matched in the order in which the two list them.
  /// Those of one call are all on the host, or at both ends all on GPUs.
  virtual Pending<void> exchange(const Messages& outgoing, const Messages& incoming) = 0;
};

}  // namespace weft
