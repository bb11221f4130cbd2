#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "weft/kernels/adapter_kernels.h"

// Types. "Compute type" is float32 or bfloat16, the same for all such tensors of a call. Sums,
// softmax and statistics are float32 throughout. The residual stream, vectors (norm weights and
// biases) and the gradients of weights are always float32. Indices are int64.
//
// Shapes. `...` is any leading dimensions, as a rule [rows, tokens]. Any size may be odd, and
// there may be no tokens at all. Tensors are contiguous unless their comment says otherwise.
// An undefined tensor stands for one that is absent. The gradient of any weight or bias may be:
// it is frozen, and nothing is computed for it. No kernel records anything for autograd.

namespace weft {

enum class NormKind { rms, layer };

struct Norm {
  NormKind kind = NormKind::rms;
  double epsilon = 1e-6;
  Tensor weight;  ///< [hidden]
  Tensor bias;    ///< [hidden], or absent
};

struct NormOutput {
  Tensor sum;     ///< stream + branch, float32; the stream itself where there is no branch
  Tensor output;  ///< the normalized sum, in the compute type
};

/// The residual stream as `stream + branch`. Leaving the add to the next norm saves a pass over
/// memory. It also holds the gradients of the two, which are equal but for their type.
struct Residual {
  Tensor stream;  ///< float32
  Tensor branch;  ///< in the compute type, or absent

  static Residual of(const Tensors& tensors) {
    return {tensors.empty() ? Tensor() : tensors[0], tensors.size() > 1 ? tensors[1] : Tensor()};
  }
  Tensors tensors() const { return branch.defined() ? Tensors{stream, branch} : Tensors{stream}; }
  Tensor sum() const { return branch.defined() ? stream.add(branch) : stream; }
};

/// Where each token stands: both [rows, tokens]. A segment is one example. Its tokens lie side by
/// side, with rising positions.
struct TokenPositions {
  Tensor segments;
  Tensor positions;
  /// The same in the host's memory, where the two are on a GPU, so that no kernel waits to read
  /// them.
  std::shared_ptr<const TokenPositions> on_host;
  /// Where shapes are fixed: no segment of any batch has more tokens in one row.
  std::optional<int64_t> longest_segment;

  /// Copies places of the host to the device.
  TokenPositions to(at::Device device) const;
  /// Null if the host has no copy.
  const TokenPositions* readable() const { return segments.is_cpu() ? this : on_host.get(); }
};

/// A query sees the keys of its own segment at its own position or before.
struct AttentionMask {
  TokenPositions queries;
  TokenPositions keys;
  double scale = 1;                ///< multiplies the scores before the softmax
  std::optional<int64_t> window;   ///< it sees only so many positions, its own included
  std::optional<double> soft_cap;  ///< a scaled score s becomes cap × tanh(s / cap)
  Tensor key_bias;  ///< [rows, heads, keys], float32, or absent; added to the scores after that
};

/// q: [rows, queries, heads, head_dim]. k, v: [rows, keys, kv_heads, head_dim]. Only the last
/// dimension need be contiguous, so they may be views of one fused product.
struct Heads {
  Tensor q;
  Tensor k;
  Tensor v;
};

struct HeadSizes {
  int64_t heads;
  int64_t kv_heads;
  int64_t head_dim;

  bool operator==(const HeadSizes&) const = default;
};

/// A query that sees no key has an output of 0 and a log-sum-exp of -infinity.
struct AttentionResult {
  Tensor output;       ///< shaped like q
  Tensor log_sum_exp;  ///< [rows, heads, queries], float32; lets a caller merge blocks of keys
};

/// What some words of the vocabulary contribute to each token's softmax. All are [tokens], float32.
struct LogitSummary {
  Tensor largest;       ///< the lowest float where there are no words
  Tensor sum;           ///< of e^(logit - largest)
  Tensor target;        ///< the target's logit; 0 if it is not among these words
  Tensor target_leads;  ///< 1 where the target is the first of their largest logits
  Tensor total;         ///< of the logits themselves; 0 without label smoothing
};

/// A token's loss is (1 - s) × -log p(target) + s × the mean of -log p over the vocabulary
/// + z_loss × logsumexp², where s is the label smoothing.
struct LossTerms {
  double label_smoothing = 0;
  double z_loss = 0;
};

/// The output head's input. A target of `no_target` scores 0 and has no gradient.
struct HeadInput {
  Tensor hidden;   ///< [tokens, hidden], in the compute type
  Tensor weight;   ///< [vocabulary, hidden], in any float type, so that a frozen one needs no copy
  Tensor targets;  ///< [tokens]
  int64_t chunk;   ///< the most tokens whose logits are held at once

  /// With `join`, the weight holds only the words from `first_vocab_row` on, perhaps none. It is
  /// called once a chunk, and turns their summary into that of the whole vocabulary.
  std::function<LogitSummary(const LogitSummary&)> join;
  /// With `join`: the sum of a float32 tensor over the ranks that share the vocabulary.
  std::function<Tensor(const Tensor&)> sum_over_ranks;
  int64_t first_vocab_row = 0;
  int64_t vocabulary = 0;  ///< the words of all ranks; needed only with `join`

  std::optional<double> soft_cap;  ///< a logit x becomes cap × tanh(x / cap) before all else
  LossTerms terms;
};

struct TokenScores {
  Tensor log_probs;  ///< [tokens], float32: of each target
  Tensor correct;    ///< [tokens], float32: 1 where the target is the first of the largest logits
  Tensor losses;     ///< [tokens], float32: as `LossTerms` says
};

struct HeadGradient {
  TokenScores scores;
  Tensor hidden;  ///< shaped and typed like HeadInput::hidden; the share of the weight's words
};

/// Every tensor operation of the model and the optimizer, forward and backward.
class Kernels : public AdapterKernels {
 public:
  /// x · weightᵀ + bias. x: [..., in]. weight: [out, in], or the transposed view of an [in, out]
  /// tensor. bias: [out], or absent.
  virtual Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) const = 0;

  /// The same for one token and no bias, with a float32 result: bfloat16 cannot tell large logits
  /// apart. x: [1, in].
  virtual Tensor token_logits(const Tensor& x, const Tensor& weight) const = 0;

  /// The gradient of `linear` for x.
  virtual Tensor linear_backward_input(const Tensor& gradient, const Tensor& weight) const = 0;

  /// Adds the gradients of `linear` to `weight_gradient`, which has the weight's strides, and to
  /// `bias_gradient` unless that is absent.
  virtual void linear_backward_weight(const Tensor& gradient, const Tensor& x,
                                      const Tensor& weight_gradient,
                                      const Tensor& bias_gradient) const = 0;

  /// Adds `branch` (in the compute type, or absent) to the residual `residual` and normalizes the
  /// sum over its last dimension.
  virtual NormOutput add_norm(const Tensor& residual, const Tensor& branch, const Norm& norm,
                              DType compute) const = 0;

  /// Returns the gradient of the stream: `gradient.sum`, which may be absent, plus what comes
  /// through `gradient.output`. With `has_branch`, returns it in the compute type too. Adds to
  /// `weight_gradient`, and to `bias_gradient` if present.
  virtual Residual add_norm_backward(const NormOutput& gradient, const Tensor& sum,
                                     const Norm& norm, const Tensor& weight_gradient,
                                     const Tensor& bias_gradient, bool has_branch) const = 0;

  /// Turns each pair (i, i + head_dim / 2) of x in place. With `inverse` it is the backward pass.
  /// x: [rows, tokens, heads, head_dim], with only its last dimension
  /// contiguous. cos, sin: [rows, tokens, head_dim / 2], float32.
  virtual void rotate(const Tensor& x, const Tensor& cos, const Tensor& sin,
                      bool inverse) const = 0;

  /// Gated, x is [..., 2 × width], gate then up, and the result is activation(gate) × up.
  /// Otherwise x is [..., width] and the result is activation(x).
  virtual Tensor activate(const Tensor& x, Activation activation, bool gated) const = 0;

  virtual Tensor activate_backward(const Tensor& gradient, const Tensor& x, Activation activation,
                                   bool gated) const = 0;

  /// Causal attention; no token sees outside its own segment. kv_heads divides heads.
  virtual AttentionResult attention(const Heads& heads, const AttentionMask& mask) const = 0;

  /// Overwrites `heads_gradient`, whose tensors may be views too. Probabilities come from the
  /// given log-sum-exp, so `heads` may hold just one block of the keys that `attended` covers.
  virtual void attention_backward(const Tensor& gradient, const Heads& heads,
                                  const AttentionMask& mask, const AttentionResult& attended,
                                  const Heads& heads_gradient) const = 0;

  /// How often attention, LoRA and the head round to the compute type on the way to one result.
  virtual int roundings() const { return 1; }

  /// The tokens that each expert works on, rising. chosen: [tokens, experts], bool. A list may also
  /// hold tokens that did not choose its expert, so that its length is fixed, or one that recurs.
  /// An absent list stands for all tokens.
  virtual Tensors tokens_of_experts(const Tensor& chosen, DType compute) const = 0;

  /// Scores the targets without ever holding tokens × vocabulary.
  virtual TokenScores score_targets(const HeadInput& head) const = 0;

  /// Scores the targets and, in the same pass, differentiates Σ token_weights × losses,
  /// adding to `weight_gradient`. token_weights: [tokens], float32.
  virtual HeadGradient cross_entropy(const HeadInput& head, const Tensor& token_weights,
                                     const Tensor& weight_gradient) const = 0;
};

/// Plain ATen calls, for any device, with no shape that depends on data and no read back to the
/// host. They are the oracle for the tuned ones.
const Kernels& reference_kernels();

/// oneDNN and Highway, on all of ATen's threads, with the instruction set chosen at run time.
const Kernels& cpu_kernels();

}  // namespace weft
