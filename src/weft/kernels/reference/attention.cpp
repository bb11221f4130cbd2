#include <limits>

#include <c10/core/GradMode.h>

#include "weft/kernels/options.h"
#include "weft/kernels/reference/reference_kernels.h"

namespace weft {
namespace {

/// Converts [rows, tokens, heads, head_dim] to float32 [rows, heads × repeats, tokens, head_dim].
Tensor by_head(const Tensor& x, int64_t repeats = 1) {
  return as_float32(x).transpose(1, 2).unsqueeze(2).expand({-1, -1, repeats, -1, -1}).flatten(1, 2);
}

/// The adjoint of `by_head`: restores the layout, and sums over the repeats.
Tensor by_token(const Tensor& x, int64_t repeats = 1) {
  return x.unflatten(1, {x.size(1) / repeats, repeats}).sum(2).transpose(1, 2).contiguous();
}

/// [rows, 1, queries, keys], true where the key is masked.
Tensor hidden_keys(const AttentionMask& mask) {
  const Tensor foreign = mask.queries.segments.unsqueeze(2).ne(mask.keys.segments.unsqueeze(1));
  const Tensor distance = mask.queries.positions.unsqueeze(2).sub(mask.keys.positions.unsqueeze(1));
  const Tensor hidden = foreign.logical_or(distance.lt(0));
  return (mask.window ? hidden.logical_or(distance.ge(*mask.window)) : hidden).unsqueeze(1);
}

/// Returns [rows, heads, queries, keys]. q and k are in the layout of `by_head`.
Tensor capped_scores(const Tensor& q, const Tensor& k, const AttentionMask& mask) {
  return soft_capped(q.matmul(k.mT()).mul(mask.scale), mask.soft_cap);
}

Tensor with_key_bias(const Tensor& scores, const AttentionMask& mask) {
  return mask.key_bias.defined() ? scores.add(mask.key_bias.unsqueeze(2)) : scores;
}

Tensor attention_weights(const Tensor& scores, const Tensor& log_sum_exp, const Tensor& hidden) {
  return scores.sub(log_sum_exp.unsqueeze(-1)).exp().masked_fill(hidden, 0);
}

}  // namespace

AttentionResult ReferenceKernels::attention(const Heads& heads, const AttentionMask& mask) const {
  const c10::NoGradGuard no_grad;
  check_options(mask);
  const int64_t group = heads.q.size(2) / heads.k.size(2);
  const Tensor hidden = hidden_keys(mask);
  const Tensor scores =
      with_key_bias(capped_scores(by_head(heads.q), by_head(heads.k, group), mask), mask);
  const Tensor log_sum_exp =
      scores.masked_fill(hidden, -std::numeric_limits<double>::infinity()).logsumexp(-1);
  const Tensor output =
      attention_weights(scores, log_sum_exp, hidden).matmul(by_head(heads.v, group));
  return {by_token(output).to(heads.q.scalar_type()), log_sum_exp};
}

void ReferenceKernels::attention_backward(const Tensor& gradient, const Heads& heads,
                                          const AttentionMask& mask,
                                          const AttentionResult& attended,
                                          const Heads& heads_gradient) const {
  const c10::NoGradGuard no_grad;
  check_options(mask);
  const int64_t group = heads.q.size(2) / heads.k.size(2);
  const Tensor q = by_head(heads.q);
  const Tensor k = by_head(heads.k, group);
  const Tensor v = by_head(heads.v, group);
  const Tensor upstream = by_head(gradient);
  const Tensor capped = capped_scores(q, k, mask);
  const Tensor weights =
      attention_weights(with_key_bias(capped, mask), attended.log_sum_exp, hidden_keys(mask));
  const Tensor expected = upstream.mul(by_head(attended.output)).sum(-1, /*keepdim=*/true);
  const Tensor capped_gradient = weights.mul(upstream.matmul(v.mT()).sub(expected));
  const Tensor scores_gradient =
      soft_capped_backward(capped_gradient, capped, mask.soft_cap).mul(mask.scale);
  heads_gradient.q.copy_(by_token(scores_gradient.matmul(k)));
  heads_gradient.k.copy_(by_token(scores_gradient.mT().matmul(q), group));
  heads_gradient.v.copy_(by_token(weights.mT().matmul(upstream), group));
}

}  // namespace weft
