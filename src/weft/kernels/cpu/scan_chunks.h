#pragma once

#include <span>

#include "weft/kernels/recurrent_kernels.h"

namespace weft {

/// One example's tokens, for some heads that have the same key head.
struct ScanTask {
  Range tokens;
  Range heads;
  /// For the backward pass: [tokens, key_dim] each, to overwrite with these heads' gradients.
  Tensor q_gradient;
  Tensor k_gradient;
};

/// These run on the calling thread. The results' states must start as zeros: only a task that
/// touches the first or last token writes to them.
void scan_tasks(const Recurrence& input, std::span<const ScanTask> tasks,
                const RecurrenceResult& result);
void scan_tasks_backward(const Recurrence& input, std::span<const ScanTask> tasks,
                         const RecurrenceResult& gradient, const RecurrenceGradients& result);

/// Checks the shapes and dtypes.
void expect_recurrence(const Recurrence& input);

}  // namespace weft
