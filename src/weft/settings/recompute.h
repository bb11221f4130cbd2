#pragma once

namespace weft {

/// What the backward pass computes a second time, so that the forward pass need not keep it.
enum class Recompute {
  nothing,
  between_matmuls,  ///< the outputs of norms and activations
  blocks,           ///< all but each block's input
};

}  // namespace weft
