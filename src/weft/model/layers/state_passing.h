#pragma once

#include "weft/model/sublayer.h"

// Sequence parallelism for recurrent layers. Each sp rank has one run of consecutive tokens, and an
// example may span any number of ranks. All functions here are collectives along sp.

namespace weft {

/// The `count` rows before this rank's first row of x, [tokens, width], with their gradients sent
/// back. Rows from before the batch's first token have any value.
Tensor rows_of_earlier_ranks(const Tensor& x, int64_t count, const ForwardContext& context);

/// A recurrence is linear in its state: a run turns S into transition · S + own. Each rank finds
/// these two for its run, and after one all-gather knows the state that it starts from. So no rank
/// waits for another's recurrence. The backward pass does the same in reverse.
class StatePassing {
 public:
  explicit StatePassing(const ForwardContext& context);

  /// The state before this rank's first token. The input's own state is ignored.
  Tensor first_state(const Recurrence& input);
  /// The gradient of the state after this rank's last token.
  Tensor last_state_gradient(const Tensor& output_gradient, const Recurrence& input) const;

 private:
  Tensor find_transition(Recurrence input) const;
  Tensor compose(const Tensor& own, bool is_backward) const;

  const Mesh* mesh_;
  const Kernels* kernels_;
  bool is_needed_ = false;  ///< whether any example spans two ranks
  Range from_earlier_;      ///< the tokens of an example that an earlier rank starts
  Range to_later_;          ///< the tokens of an example that a later rank goes on with
  Tensor transition_;       ///< [heads, key_dim, key_dim]; undefined if it is 0
};

}  // namespace weft
