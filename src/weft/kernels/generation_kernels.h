#pragma once

#include <functional>
#include <optional>

#include "weft/kernels/recurrent_kernels.h"

// The dtype and shape conventions at the top of kernels.h apply here too.

namespace weft {

struct AttentionResult;

/// Attention for the newest token of each sequence, over a paged key-value cache. The token at
/// position p of sequence s is in the slot pages[s][p / page_tokens] × page_tokens + p %
/// page_tokens. Slots and pages that no query sees may hold anything.
struct PagedAttention {
  int64_t sequences() const { return qkv.size(1); }
  int64_t kv_heads() const { return keys.size(1); }
  int64_t heads() const { return qkv.size(2) - 2 * kv_heads(); }
  int64_t head_dim() const { return qkv.size(3); }
  int64_t most_keys() const { return pages.size(1) * page_tokens; }

  Tensor qkv;         ///< [1, sequences, heads + 2 × kv_heads, head_dim]
  Tensor keys;        ///< [slots, kv_heads, head_dim]
  Tensor values;      ///< [slots, kv_heads, head_dim]
  Tensor new_slots;   ///< [sequences]: k and v are written there first; undefined to write nothing
  Tensor pages;       ///< [sequences, pages]
  Tensor positions;   ///< [1, sequences]
  int64_t group = 1;  ///< the heads that share a key-value head
  int64_t first_head = 0;  ///< the heads of the first group that are on another tp rank

  // As in `AttentionMask`.
  double scale = 1;
  std::optional<int64_t> window;
  std::optional<double> soft_cap;
  Tensor key_bias;  ///< [1, heads, most_keys()], by position
};

/// Draws a token for each row. Top-k, top-p and min-p cut in that order, and tokens with equal
/// scores stay or go together. Of those that stay, the token t with the largest probability ÷
/// -ln(1 - u) wins, where u = (mix(mix(t ^ low) ^ high) + ½) / 2³², and low and high are the halves
/// of the row's key. That is the Gumbel-max trick, so a rounding error rarely changes the token.
struct Sampling {
  Tensor logits;   ///< [rows, vocabulary], float32
  Tensor scores;   ///< the logits to draw from, which may have penalties
  int64_t usable;  ///< only the tokens below this are drawn
  Tensor options;  ///< [rows, 4], float32: a `SamplingCuts` each
  Tensor keys;     ///< [rows]
};

struct SampledTokens {
  Tensor tokens;  ///< [rows]
  /// [rows]: by `logits` at the row's temperature, or at 1 if it is greedy, and before any cut. Not
  /// finite if a logit is NaN or +infinity.
  Tensor log_probs;
  Tensor entropies;  ///< [rows]: of the distribution that `log_probs` are from
};

/// The operations that only generation uses.
class GenerationKernels : public RecurrentKernels {
 public:
  virtual AttentionResult paged_attention(const PagedAttention& input) const = 0;

  /// The recurrence for one token of each of several sequences. `input.state` is [slots, heads,
  /// key_dim, value_dim], and token i updates `input.state[slots[i]]` in place. Returns the output.
  virtual Tensor scan_step(const Recurrence& input, const Tensor& slots) const = 0;

  virtual SampledTokens sample(const Sampling& input) const = 0;

  /// `linear` straight from a quantized weight, which is NF4 if there is no `code`. Only the last
  /// dimension of `output` need be contiguous. Returns false, and does nothing, if it is faster to
  /// dequantize the weight first.
  virtual bool quantized_linear(const Tensor& /*x*/, const std::optional<PackedFloats>& /*code*/,
                                const PackedBox& /*box*/, const Tensor& /*bias*/,
                                const Tensor& /*output*/) const {
    return false;
  }

  virtual bool has_graphs() const { return false; }

  /// With `has_graphs`: records `work` as a CUDA graph, and returns a function that replays it on
  /// the same memory. `work` must not wait for the device, or copy from the host.
  virtual std::function<void()> capture_graph(const std::function<void()>& /*work*/) const {
    return nullptr;
  }
};

}  // namespace weft
