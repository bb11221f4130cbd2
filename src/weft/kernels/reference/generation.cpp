#include <cfloat>

#include <ATen/ops/arange.h>
#include <ATen/ops/where.h>

#include "weft/kernels/reference/reference_kernels.h"

namespace weft {
namespace {

/// The lowest score in each row that top-k and top-p keep. weights: of the softmax, unnormalized.
Tensor lowest_kept(const Tensor& scores, const Tensor& weights, const Tensor& top_k,
                   const Tensor& top_p) {
  const int64_t size = scores.size(1);
  const auto [sorted, order] = scores.sort(1, /*descending=*/true);
  const Tensor last = top_k.masked_fill(top_k.eq(0), size).clamp_max(size).to(at::kLong).sub(1);
  const Tensor by_count = sorted.gather(1, last);
  const Tensor sums = weights.gather(1, order).mul(sorted.ge(by_count)).cumsum(1, at::kDouble);
  const Tensor wanted = sums.narrow(1, size - 1, 1).mul(top_p);
  const Tensor by_mass = sorted.gather(1, sums.lt(wanted).sum(1, /*keepdim=*/true));
  return at::where(top_p.lt(1), by_mass, by_count);
}

Tensor exponential_noise(const Tensor& keys, int64_t size) {
  constexpr int64_t half = 0xffffffff;
  const Tensor low = keys.bitwise_and(half).unsqueeze(1);
  const Tensor high = keys.bitwise_right_shift(32).bitwise_and(half).unsqueeze(1);
  const Tensor bits =
      mix_bits(mix_bits(at::arange(size, keys.options()).bitwise_xor(low)).bitwise_xor(high));
  return as_float32(bits).add(0.5).mul(0x1p-32).clamp_max(most_uniform).neg().log1p().neg();
}

}  // namespace

AttentionResult ReferenceKernels::paged_attention(const PagedAttention& input) const {
  const Tensors qkv =
      input.qkv[0].split_with_sizes({input.heads(), input.kv_heads(), input.kv_heads()}, 1);
  if (input.new_slots.defined()) {
    input.keys.index_copy_(0, input.new_slots, qkv[1]);
    input.values.index_copy_(0, input.new_slots, qkv[2]);
  }
  const auto range = [&](int64_t size) { return at::arange(size, input.pages.options()); };
  const Tensor slots = input.pages.unsqueeze(2).mul(page_tokens).add(range(page_tokens)).flatten();
  const Tensor distance = input.positions.t().sub(range(input.most_keys())).unsqueeze(1);
  const Tensor hidden = distance.lt(0).logical_or(distance.ge(input.window.value_or(INT64_MAX)));
  const Tensor kv_heads = range(input.heads()).add(input.first_head).div(input.group, "floor");
  // [sequences, heads, keys, head_dim]
  const auto gathered = [&](const Tensor& cache) {
    return as_float32(cache.index_select(0, slots).index_select(1, kv_heads))
        .unflatten(0, {input.sequences(), input.most_keys()})
        .transpose(1, 2)
        .masked_fill(hidden.unsqueeze(3), 0);
  };
  Tensor scores = soft_capped(gathered(input.keys).mul(qkv[0].unsqueeze(2)).sum(3).mul(input.scale),
                              input.soft_cap);
  if (input.key_bias.defined()) scores = scores.add(input.key_bias);
  scores = scores.masked_fill(hidden, -INFINITY);
  const Tensor output = gathered(input.values).mul(scores.softmax(2).unsqueeze(3)).sum(2);
  return {output.to(input.qkv.scalar_type()).unsqueeze(0).contiguous(),
          scores.logsumexp(2).t().unsqueeze(0).contiguous()};
}

Tensor ReferenceKernels::scan_step(const Recurrence& input, const Tensor& slots) const {
  const Tensor key_heads =
      at::arange(input.v.size(1), slots.options()).add(input.first_head).div(input.group, "floor");
  const auto for_each_head = [&](const Tensor& x, double length) {
    Tensor wide = as_float32(x);
    if (input.is_delta_rule) {
      wide = wide.mul(
          wide.square().sum(2, /*keepdim=*/true).add(delta_rule_epsilon).rsqrt().mul(length));
    }
    return wide.index_select(1, key_heads).unsqueeze(3);
  };
  const Tensor q = for_each_head(input.q, 1 / std::sqrt(input.q.size(2)));
  const Tensor k = for_each_head(input.k, 1);
  const Tensor state =
      input.state.index_select(0, slots).mul_(input.log_decay.exp().unsqueeze(2).unsqueeze(3));
  Tensor written = as_float32(input.v);
  if (input.is_delta_rule) written = written.sub(state.mul(k).sum(2));
  state.addcmul_(k, written.mul(input.beta.unsqueeze(2)).unsqueeze(2));
  input.state.index_copy_(0, slots, state);
  return state.mul(q).sum(2).to(input.v.scalar_type());
}

// This oracle sorts the vocabulary, which the tuned kernels avoid.
SampledTokens ReferenceKernels::sample(const Sampling& input) const {
  const Tensors options = input.options.split(1, 1);
  const Tensor is_greedy = options[0].eq(0);
  const Tensor temperature = options[0].masked_fill(is_greedy, 1);
  const auto scaled = [&](const Tensor& x) {
    return x.sub(x.amax(1, /*keepdim=*/true)).div(temperature);
  };
  const Tensor scores = input.scores.narrow(1, 0, input.usable);
  const Tensor weights = scaled(scores).exp();
  const Tensor is_cut = scores.lt(lowest_kept(scores, weights, options[1], options[2]))
                            .logical_or(weights.lt(options[3]));
  const Tensor race =
      weights.div(exponential_noise(input.keys, input.usable)).masked_fill(is_cut, 0);
  const Tensor tokens = at::where(is_greedy, scores, race).argmax(1, /*keepdim=*/true);
  const Tensor log_probs = scaled(input.logits).log_softmax(1);
  return {tokens.flatten(), log_probs.gather(1, tokens).flatten(),
          log_probs.exp().mul(log_probs.clamp_min(-FLT_MAX)).sum(1).neg()};
}

}  // namespace weft
