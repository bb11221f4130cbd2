#pragma once

#include "weft/model/layers/self_attention.h"

namespace weft {

struct PreparedHeads {
  Tensor qkv;   ///< [rows, tokens, this rank's q, k and v]
  Tensor gate;  ///< [rows, tokens, heads, head_dim], or undefined
};

/// Does all that comes between attention's input linear and RoPE, such as the norms.
PreparedHeads prepare_heads(const Tensor& projected, const AttentionConfig& config,
                            const ForwardContext& context);

}  // namespace weft
