#pragma once

#include "weft/model/layers/experts.h"

namespace weft {

/// A layer's experts along ep. Each of a token's choices travels to the rank that holds that
/// expert, and its result comes back. Both passes are collective, even on a rank without tokens or
/// experts. `context` must last until `forward` has returned.
std::unique_ptr<Experts> make_parallel_experts(const std::vector<Mlp>& experts,
                                               const ForwardContext& context);

}  // namespace weft
