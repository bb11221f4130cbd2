#pragma once

#include "weft/model/architecture.h"

namespace weft::gguf {

/// One of llama.cpp's architectures, with what its graph can compute.
struct Target {
  enum class Head { either, tied, separate };

  std::string_view name;
  Activation activation = Activation::silu;
  /// The modules that may have a bias, of qkv, attn_output and ffn. `needs_biases` if they must.
  std::string_view biases;
  bool needs_biases = false;
  Head head = Head::either;
  bool heads_fill_hidden = false;   ///< heads × head_dim must be the hidden size
  bool rotates_neighbours = false;  ///< RoPE's pairs are (2i, 2i + 1)
  bool has_rope_factors = false;    ///< it takes a divisor for each frequency
  /// By default, the last of every so many layers sees all tokens and the others a window. 0 if it
  /// has no sliding window.
  int64_t window_period = 0;
  std::string_view mlp_norm = "ffn_norm";
  bool has_dense_layers = true;
};

/// Throws an InputError that names the family if llama.cpp does not run it.
const Target& target_for(const Architecture& model);

}  // namespace weft::gguf
