#pragma once

#include "weft/mesh/mesh.h"

namespace weft {

/// [tokens] each, float32.
struct Divergences {
  Tensor losses;
  Tensor entropies;  ///< this and the next two are the student's
  Tensor log_probs;  ///< of the targets
  Tensor correct;    ///< 1 where no token is likelier than the target
};

/// The generalized Jensen-Shannon divergence between two models' distributions, as in TRL: forward
/// KL at a `beta` of 0, and reverse KL at 1. The logits are this rank's, [tokens, vocab rows], in
/// float32, and `targets` count from its first vocab row. Both logits are overwritten; the
/// student's with the gradient of each token's divergence. Collective along tp.
Divergences jensen_shannon(const Tensor& student, const Tensor& teacher, const Tensor& targets,
                           double beta, const Mesh& mesh);

}  // namespace weft
