#pragma once

namespace weft {

/// Activation recomputation (gradient checkpointing): what the backward pass recomputes, so that
/// the forward pass need not save it.
enum class Recompute {
  nothing,
  between_matmuls,  ///< the outputs of norms and activations
  blocks,           ///< everything except each block's input
};

}  // namespace weft
