#pragma once

#include "weft/kernels/adapter_kernels.h"

// The dtype and shape conventions at the top of kernels.h apply here too. Tokens are consecutive
// within an example, and a position of 0 starts the next example. Only the last dimension of an
// input in the compute dtype need be contiguous.

namespace weft {

/// A causal convolution of each channel. It reads no token of another example.
struct Convolution {
  Tensor x;          ///< [tokens, channels]
  Tensor weight;     ///< [channels, taps], float32; the last tap is for the current token
  Tensor bias;       ///< [channels], or undefined
  Tensor positions;  ///< [tokens]
  bool applies_silu = false;
};

struct ConvolutionGradients {
  Tensor x;
  Tensor weight;
  Tensor bias;
};

/// RMSNorm(x) × SiLU(gate), or with `gates_first` RMSNorm(x × SiLU(gate)).
struct GatedNorm {
  Tensor x;            ///< [tokens, width]
  Tensor gate;         ///< [tokens, width]
  Tensor weight;       ///< [width], float32
  int64_t group_size;  ///< each run of this many columns is normalized on its own
  double epsilon;
  bool gates_first;
};

struct GatedNormGradients {
  Tensor x;
  Tensor gate;
  Tensor weight;
};

/// Linear attention with a decay. Each head has a state S, [key_dim, value_dim], which is 0 at the
/// start of an example. For each token:
///   S ← exp(log_decay) × S
///   S ← S + k ⊗ beta × v           Mamba-2
///   S ← S + k ⊗ beta × (v - Sᵀk)   the gated delta rule
///   output = Sᵀq
/// The delta rule first scales k to a length of 1, and q to 1 / √key_dim.
struct Recurrence {
  int64_t key_head_of(int64_t head) const { return (first_head + head) / group; }
  /// The same recurrence for some of the tokens, from that state.
  Recurrence part(Range tokens, const Tensor& first_state) const {
    Recurrence some = *this;
    for (Tensor* x : {&some.q, &some.k, &some.v, &some.log_decay, &some.beta, &some.positions})
      *x = rows_of(*x, tokens);
    some.state = first_state;
    return some;
  }

  Tensor q;          ///< [tokens, key_heads, key_dim]
  Tensor k;          ///< [tokens, key_heads, key_dim]
  Tensor v;          ///< [tokens, heads, value_dim]
  Tensor log_decay;  ///< [tokens, heads], float32
  Tensor beta;       ///< [tokens, heads], float32
  Tensor state;      ///< [heads, key_dim, value_dim], float32: before the first token
  Tensor positions;  ///< [tokens]
  bool is_delta_rule = false;
  int64_t group = 1;       ///< the heads that share a key head
  int64_t first_head = 0;  ///< the heads of the first group that are on another tp rank
};

/// Under the root of the squared length of q and of k.
inline constexpr double delta_rule_epsilon = 1e-6;
/// The tokens that the recurrence's kernels handle with one set of matmuls.
inline constexpr int64_t recurrence_chunk = 64;
/// The most tokens that the reference kernel has temporary tensors for.
inline constexpr int64_t recurrence_window = 2048;

struct RecurrenceResult {
  Tensor output;  ///< shaped like v
  Tensor state;   ///< after the last token
};

struct RecurrenceGradients {
  Tensor q;
  Tensor k;
  Tensor v;
  Tensor log_decay;
  Tensor beta;
  Tensor state;
};

/// The operations of Mamba-2, gated DeltaNet and convolution layers. Each backward pass computes
/// again what it needs of the forward pass.
class RecurrentKernels : public AdapterKernels {
 public:
  virtual Tensor convolve(const Convolution& input) const = 0;
  virtual ConvolutionGradients convolve_backward(const Tensor& gradient,
                                                 const Convolution& input) const = 0;

  virtual Tensor gated_norm(const GatedNorm& input) const = 0;
  virtual GatedNormGradients gated_norm_backward(const Tensor& gradient,
                                                 const GatedNorm& input) const = 0;

  /// Computes in float32, in chunks of tokens.
  virtual RecurrenceResult scan(const Recurrence& input) const = 0;
  virtual RecurrenceGradients scan_backward(const RecurrenceResult& gradient,
                                            const Recurrence& input) const = 0;
};

}  // namespace weft
