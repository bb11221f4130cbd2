#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "weft/kernels/generation_kernels.h"

// Dtypes. The "compute dtype" is float32 or bfloat16, and is the same for all such tensors of a
// call. Sums, softmax and statistics are float32 throughout. The residual stream, vectors (norm
// weights and biases) and weight gradients are always float32. Indices are int64.
//
// Shapes. `...` is any leading dimensions, usually [rows, tokens]. Any size may be odd, and there
// may be zero tokens. Tensors are contiguous unless their comment says otherwise. To omit an
// optional tensor, pass an undefined one. An undefined weight or bias gradient means that the
// parameter is frozen, and nothing is computed for it. No kernel records anything for autograd.

namespace weft {

enum class NormKind { rms, layer };

struct Norm {
  NormKind kind = NormKind::rms;
  double epsilon = 1e-6;
  Tensor weight;  ///< [hidden]
  Tensor bias;    ///< [hidden], or undefined
};

struct NormOutput {
  Tensor sum;     ///< residual + branch, float32; the residual itself if there is no branch
  Tensor output;  ///< the normalized sum, in the compute dtype
};

/// The residual stream, kept as the unevaluated sum `stream + branch`. Fusing the add into the next
/// norm saves a pass over memory. The struct is also used for the two gradients, which are equal
/// except for their dtype.
struct Residual {
  Tensor stream;  ///< float32
  Tensor branch;  ///< in the compute dtype, or undefined

  static Residual of(const Tensors& tensors) {
    return {tensors.empty() ? Tensor() : tensors[0], tensors.size() > 1 ? tensors[1] : Tensor()};
  }
  Tensors tensors() const { return branch.defined() ? Tensors{stream, branch} : Tensors{stream}; }
  Tensor sum() const { return branch.defined() ? stream.add(branch) : stream; }
};

/// The segment id and position of each token, both [rows, tokens]. A segment is one example. Its
/// tokens are contiguous, with increasing positions.
struct TokenPositions {
  Tensor segments;
  Tensor positions;
  /// A host copy, set when the tensors are on a GPU, so that reading them needs no synchronization.
  std::shared_ptr<const TokenPositions> on_host;
  /// With static shapes: an upper bound, over all batches, on a segment's tokens in one row.
  std::optional<int64_t> longest_segment;

  /// Copies the tensors from the host to the device.
  TokenPositions to(at::Device device) const;
  /// Null if the host has no copy.
  const TokenPositions* readable() const { return segments.is_cpu() ? this : on_host.get(); }
};

/// A query sees the keys of its own segment at its own position or before.
struct AttentionMask {
  TokenPositions queries;
  TokenPositions keys;
  double scale = 1;                ///< multiplies the scores before the softmax
  std::optional<int64_t> window;   ///< sliding window: positions seen, including the query's own
  std::optional<double> soft_cap;  ///< a scaled score s becomes cap × tanh(s / cap)
  Tensor key_bias;  ///< [rows, heads, keys], float32, or undefined; added after the soft cap
};

/// q: [rows, queries, heads, head_dim]. k, v: [rows, keys, kv_heads, head_dim]. Only the last
/// dimension need be contiguous, so they may be views of a fused QKV projection.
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

/// One vocabulary shard's contribution to each token's softmax. All tensors are [tokens], float32.
struct LogitSummary {
  Tensor largest;       ///< the maximum logit; the lowest float if the shard is empty
  Tensor sum;           ///< of e^(logit - largest)
  Tensor target;        ///< the target's logit; 0 if the target is not in the shard
  Tensor target_leads;  ///< 1 where the target is the shard's argmax (the first, on ties)
  Tensor total;         ///< sum of the logits; 0 without label smoothing
};

/// A token's loss is (1 - s) × -log p(target) + s × the mean of -log p over the vocabulary
/// + z_loss × logsumexp², where s is the label smoothing.
struct LossTerms {
  double label_smoothing = 0;
  double z_loss = 0;
};

/// The output head's input. A target of `no_target` scores 0 and has no gradient.
struct HeadInput {
  Tensor hidden;   ///< [tokens, hidden], in the compute dtype
  Tensor weight;   ///< [vocabulary, hidden], any float dtype, so a frozen weight needs no copy
  Tensor targets;  ///< [tokens]
  int64_t chunk;   ///< the maximum number of tokens whose logits are in memory at once

  /// Set when the vocabulary is sharded. `weight` then holds only the vocab rows from
  /// `first_vocab_row` on, possibly none. Called once per chunk, it turns the shard's summary into
  /// the summary of the whole vocabulary.
  std::function<LogitSummary(const LogitSummary&)> join;
  /// With `join`: all-reduces a float32 tensor over the ranks that shard the vocabulary.
  std::function<Tensor(const Tensor&)> sum_over_ranks;
  int64_t first_vocab_row = 0;
  int64_t vocabulary = 0;  ///< the full vocabulary size; needed only with `join`

  std::optional<double> soft_cap;  ///< first, each logit x becomes cap × tanh(x / cap)
  LossTerms terms;
};

struct TokenScores {
  Tensor log_probs;  ///< [tokens], float32: of each target
  Tensor correct;    ///< [tokens], float32: 1 where the target is the argmax (the first, on ties)
  Tensor losses;     ///< [tokens], float32: see `LossTerms`
};

struct HeadGradient {
  TokenScores scores;
  Tensor hidden;  ///< shape and dtype of HeadInput::hidden; this vocabulary shard's contribution
};

/// Consecutive groups of rows, such as each expert's tokens. A group may be empty.
class RowGroups {
 public:
  /// ends: [groups], int32, on the kernels' device; the last is the number of rows.
  explicit RowGroups(Tensor ends = {}) : ends_(std::move(ends)) {}

  const Tensor& ends() const { return ends_; }
  /// The first call waits for the device.
  const std::vector<Range>& ranges() const;

 private:
  Tensor ends_;
  mutable std::vector<Range> ranges_;
};

/// Every tensor operation of the model and the optimizer, forward and backward.
class Kernels : public GenerationKernels {
 public:
  /// The kernels for a pass with one token for each sequence. The kind of pass picks them, and not
  /// its size, so that a sequence's rounding errors do not depend on the rest of the batch.
  virtual const Kernels& for_decoding() const { return *this; }

  /// Whether the linears and the head also take a float32 or bfloat16 weight that is not in the
  /// compute dtype, and convert it as they read it.
  virtual bool converts_weights(DType /*compute*/) const { return false; }

  /// x · weightᵀ + bias. x: [..., in]. weight: [out, in], or the transposed view of an [in, out]
  /// tensor. bias: [out], or undefined.
  virtual Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) const = 0;

  /// `linear` without a bias and with a float32 result, because bfloat16 cannot tell large logits
  /// apart. x: [tokens, in].
  virtual Tensor token_logits(const Tensor& x, const Tensor& weight) const = 0;

  /// The gradient of `linear` with respect to x.
  virtual Tensor linear_backward_input(const Tensor& gradient, const Tensor& weight) const = 0;

  /// Adds the gradients of `linear` to `weight_gradient`, which has the weight's strides, and to
  /// `bias_gradient` if it is defined.
  virtual void linear_backward_weight(const Tensor& gradient, const Tensor& x,
                                      const Tensor& weight_gradient,
                                      const Tensor& bias_gradient) const = 0;

  /// Adds `branch` (in the compute dtype, or undefined) to `residual`, and normalizes the sum over
  /// its last dimension.
  virtual NormOutput add_norm(const Tensor& residual, const Tensor& branch, const Norm& norm,
                              DType compute) const = 0;

  /// Returns the gradient of the residual stream: `gradient.sum`, which may be undefined, plus the
  /// gradient that flows through `gradient.output`. With `has_branch`, also returns it in the
  /// compute dtype. Adds to `weight_gradient`, and to `bias_gradient` if it is defined.
  virtual Residual add_norm_backward(const NormOutput& gradient, const Tensor& sum,
                                     const Norm& norm, const Tensor& weight_gradient,
                                     const Tensor& bias_gradient, bool has_branch) const = 0;

  /// RoPE: rotates each pair (i, i + head_dim / 2) of x in place. `inverse` gives the backward
  /// pass. x: [rows, tokens, heads, head_dim]; only its last dimension need be contiguous. cos,
  /// sin: [rows, tokens, head_dim / 2], float32.
  virtual void rotate(const Tensor& x, const Tensor& cos, const Tensor& sin,
                      bool inverse) const = 0;

  /// With `gated`, x is [..., 2 × width], gate then up, and the result is activation(gate) × up.
  /// Otherwise x is [..., width] and the result is activation(x).
  virtual Tensor activate(const Tensor& x, Activation activation, bool gated) const = 0;

  virtual Tensor activate_backward(const Tensor& gradient, const Tensor& x, Activation activation,
                                   bool gated) const = 0;

  /// `activate`, with each row multiplied by its scale. x: [rows, width]. scales: [rows], float32.
  virtual Tensor scaled_activate(const Tensor& x, const Tensor& scales, Activation activation,
                                 bool gated) const;

  /// Returns the gradients of x and of the scales.
  virtual std::pair<Tensor, Tensor> scaled_activate_backward(const Tensor& gradient,
                                                             const Tensor& x, const Tensor& scales,
                                                             Activation activation,
                                                             bool gated) const;

  /// Causal attention; no token sees outside its own segment. kv_heads divides heads.
  virtual AttentionResult attention(const Heads& heads, const AttentionMask& mask) const = 0;

  /// Overwrites `heads_gradient`, whose tensors may be views too. Probabilities come from the
  /// given log-sum-exp, so `heads` may hold just one block of the keys that `attended` covers.
  virtual void attention_backward(const Tensor& gradient, const Heads& heads,
                                  const AttentionMask& mask, const AttentionResult& attended,
                                  const Heads& heads_gradient) const = 0;

  /// How many times attention, LoRA and the head round to the compute dtype while computing one
  /// result. The self-check scales its tolerance by this number.
  virtual int roundings() const { return 1; }

  /// For each expert, the indices of its tokens in increasing order. chosen: [tokens, experts],
  /// bool. To keep shapes static, a list may be padded with tokens that did not choose the expert.
  /// An undefined list means all tokens.
  virtual Tensors tokens_of_experts(const Tensor& chosen) const = 0;

  /// A grouped matmul: `linear` with a weight for each group of rows. x: [rows, in]. weights:
  /// [groups, out, in], or the transposed view of a [groups, in, out] tensor.
  virtual Tensor grouped_linear(const Tensor& x, const Tensor& weights,
                                const RowGroups& groups) const = 0;

  /// Adds the gradient of `grouped_linear`'s weights to `weights_gradient`.
  virtual void grouped_linear_backward_weight(const Tensor& gradient, const Tensor& x,
                                              const RowGroups& groups,
                                              const Tensor& weights_gradient) const = 0;

  /// Row i of the result is the sum of the rows indices[i] of x. indices: [tokens, terms].
  virtual Tensor sum_rows(const Tensor& x, const Tensor& indices) const = 0;

  /// Scores the targets without materializing the full [tokens, vocabulary] logits.
  virtual TokenScores score_targets(const HeadInput& head) const = 0;

  /// Scores the targets and, in the same pass, differentiates Σ token_weights × losses,
  /// adding to `weight_gradient`. token_weights: [tokens], float32.
  virtual HeadGradient cross_entropy(const HeadInput& head, const Tensor& token_weights,
                                     const Tensor& weight_gradient) const = 0;
};

/// Plain ATen calls for any device. Only the grouped matmul has data-dependent shapes.
/// The optimized kernels are checked against these.
const Kernels& reference_kernels();

/// Highway and AMX, on all of ATen's threads, with the instruction set chosen at run time.
const Kernels& cpu_kernels();

}  // namespace weft
