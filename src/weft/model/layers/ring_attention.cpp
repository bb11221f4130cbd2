#include "weft/model/layers/ring_attention.h"

#include <ATen/ops/cat.h>

#include "weft/kernels/reference/blockwise.h"
#include "weft/kernels/tracing.h"
#include "weft/model/stored_tensor.h"

namespace weft {
namespace {

Tensor heads_of(const Tensor& x, Range heads) { return x.narrow(2, heads.begin, heads.size()); }

Tensor tokens_in(const Tensor& x, Range tokens) { return x.narrow(1, tokens.begin, tokens.size()); }

Tensor tokens_at(const Tensor& x, const Tensor& tokens) {
  return x[0].index_select(0, tokens).unsqueeze(0);
}

}  // namespace

RingAttention::RingAttention(const HeadSizes& sizes, const Mesh& mesh, const Kernels& kernels,
                             const PassContext& pass)
    : mesh_(mesh),
      kernels_(kernels),
      ring_(pass.shards),
      groups_(pass.example_groups),
      head_dim_(sizes.head_dim) {
  const int64_t group = sizes.heads / sizes.kv_heads;
  const int ranks = mesh.size(Axis::tp);
  const Range heads = TpSection{sizes.heads}.units_of(ranks, mesh.index(Axis::tp));
  const Range kv_heads = TpSection{sizes.kv_heads, 1, group}.units_of(ranks, mesh.index(Axis::tp));
  heads_ = heads.size();
  kv_heads_ = kv_heads.size();
  for (int64_t kv_head = 0; kv_head < kv_heads_; ++kv_head) {
    const int64_t first = (kv_heads.begin + kv_head) * group;
    const Range served = heads.overlap({first, first + group}).shifted(-heads.begin);
    if (runs_.empty() ||
        runs_.back().heads.size() != served.size() * runs_.back().kv_heads.size()) {
      runs_.push_back({served, {kv_head, kv_head}});
    }
    runs_.back().heads.end = served.end;
    ++runs_.back().kv_heads.end;
  }
  if (pass.alibi_slopes.defined()) alibi_slopes_ = rows_of(pass.alibi_slopes, heads);
}

AttentionMask RingAttention::biased(AttentionMask mask, Range heads) const {
  if (!alibi_slopes_.defined()) return mask;
  // Falcon rounds this bias to bfloat16 whatever the model's dtype, so training must too.
  const Tensor slopes = rows_of(alibi_slopes_, heads).to(at::kBFloat16);
  mask.key_bias = slopes.mul(mask.keys.positions.unsqueeze(1)).to(at::kFloat).mul(mask.scale);
  return mask;
}

Tensor RingAttention::unfuse(const Tensor& qkv) const {
  return qkv.view({qkv.size(0), qkv.size(1), heads_ + 2 * kv_heads_, head_dim_});
}

Heads RingAttention::split(const Tensor& fused) const {
  return with_block(fused.narrow(2, 0, heads_), keys_and_values(fused));
}

Tensor RingAttention::queries_and_keys(const Tensor& fused) const {
  return fused.narrow(2, 0, heads_ + kv_heads_);
}

Tensor RingAttention::keys_and_values(const Tensor& fused) const {
  return fused.narrow(2, heads_, 2 * kv_heads_);
}

Heads RingAttention::with_block(const Tensor& q, const Tensor& block) const {
  return {q, block.narrow(2, 0, kv_heads_), block.narrow(2, kv_heads_, kv_heads_)};
}

AttentionResult RingAttention::attend(const Heads& heads, const AttentionMask& mask) const {
  const auto& [q, k, v] = heads;
  if (runs_.empty()) {
    return {q.new_empty(q.sizes()), q.new_empty({q.size(0), 0, q.size(1)}, at::kFloat)};
  }
  if (runs_.size() == 1) return kernels_.attention(heads, biased(mask, {0, heads_}));
  Tensors outputs;
  Tensors sums;
  for (const Run& run : runs_) {
    const AttentionResult part = kernels_.attention(
        {heads_of(q, run.heads), heads_of(k, run.kv_heads), heads_of(v, run.kv_heads)},
        biased(mask, run.heads));
    outputs.push_back(part.output);
    sums.push_back(part.log_sum_exp);
  }
  return {at::cat(outputs, 2), at::cat(sums, 1)};
}

void RingAttention::attend_backward(const Tensor& gradient, const Heads& heads,
                                    const AttentionMask& mask, const AttentionResult& attended,
                                    const Heads& result) const {
  for (const Run& run : runs_) {
    const auto part = [&](const Heads& all) {
      return Heads{heads_of(all.q, run.heads), heads_of(all.k, run.kv_heads),
                   heads_of(all.v, run.kv_heads)};
    };
    const Tensor sums = attended.log_sum_exp.narrow(1, run.heads.begin, run.heads.size());
    kernels_.attention_backward(heads_of(gradient, run.heads), part(heads), biased(mask, run.heads),
                                {heads_of(attended.output, run.heads), sums.contiguous()},
                                part(result));
  }
}

AttentionResult RingAttention::attend_to_block(const Tensor& q, const Tensor& block, int owner,
                                               AttentionMask mask) const {
  if (!groups_) {
    mask.keys = ring_[owner];
    return attend(with_block(q, block), mask);
  }
  Tensors outputs;
  Tensors sums;
  for (size_t group = 0; group < groups_->front().size(); ++group) {
    const ExampleGroup& queries = (*groups_)[mesh_.index(Axis::sp)][group];
    const ExampleGroup& keys = (*groups_)[owner][group];
    mask.queries = queries.added_places;
    mask.keys = keys.places;
    const AttentionResult part =
        attend(with_block(tokens_in(q, queries.added), tokens_at(block, keys.tokens)), mask);
    outputs.push_back(part.output);
    sums.push_back(part.log_sum_exp);
  }
  return {at::cat(outputs, 1), at::cat(sums, 2)};
}

void RingAttention::attend_to_block_backward(const Tensor& gradient, const Tensor& q,
                                             const Tensor& block, int owner, AttentionMask mask,
                                             const AttentionResult& attended,
                                             const Tensor& q_gradient,
                                             const Tensor& block_gradient) const {
  if (!groups_) {
    mask.keys = ring_[owner];
    attend_backward(gradient, with_block(q, block), mask, attended,
                    with_block(q_gradient, block_gradient));
    return;
  }
  const Tensor sum = block.new_zeros(block.sizes(), at::kFloat);
  for (size_t group = 0; group < groups_->front().size(); ++group) {
    const ExampleGroup& queries = (*groups_)[mesh_.index(Axis::sp)][group];
    const ExampleGroup& keys = (*groups_)[owner][group];
    const Range own = queries.added;
    mask.queries = queries.added_places;
    mask.keys = keys.places;
    const Tensor repeated = tokens_at(block, keys.tokens);
    const Tensor part = repeated.new_empty(repeated.sizes());
    attend_backward(
        tokens_in(gradient, own), with_block(tokens_in(q, own), repeated), mask,
        {tokens_in(attended.output, own), attended.log_sum_exp.narrow(2, own.begin, own.size())},
        with_block(tokens_in(q_gradient, own), part));
    sum[0].index_add_(0, keys.tokens, part[0].to(at::kFloat));
  }
  block_gradient.copy_(sum);
}

int RingAttention::holder(int step) const {
  const int ranks = mesh_.shape_of_devices().size(Axis::sp);
  return (mesh_.index(Axis::sp) + ranks - step) % ranks;
}

Pending<Tensor> RingAttention::pass_on(const Tensor& block, int step) const {
  Shape arriving = block.sizes().vec();
  arriving[1] = ring_[holder(step + 1)].segments.size(1);
  return mesh_.pass_on(block, arriving, Axis::sp);
}

AttentionResult RingAttention::forward(const Tensor& fused, const AttentionMask& mask) const {
  const int steps = mesh_.shape_of_devices().size(Axis::sp);
  const Tensor q = split(fused).q;
  Tensor block = keys_and_values(fused);
  AttentionResult total;
  for (int step = 0; step < steps; ++step) {
    const Pending<Tensor> next = step + 1 < steps ? pass_on(block, step) : nullptr;
    const AttentionResult part = attend_to_block(q, block, holder(step), mask);
    if (step == 0) {
      total = {steps == 1 ? part.output : part.output.to(at::kFloat), part.log_sum_exp};
    } else {
      merge(total, part);
    }
    if (next) block = next();
  }
  return {total.output.to(q.scalar_type()), total.log_sum_exp};
}

// Each block's gradient follows it round the ring, one step behind, and ends at the block's owner.
Tensor RingAttention::backward(const Tensor& gradient, const Tensor& fused,
                               const AttentionMask& mask, const AttentionResult& attended) const {
  const int steps = mesh_.shape_of_devices().size(Axis::sp);
  Tensor result = fused.new_empty(fused.sizes());
  const Tensor q = split(fused).q;
  const Tensor q_part = split(result).q;
  Tensor block = keys_and_values(fused);
  if (steps == 1) {
    attend_to_block_backward(gradient, q, block, 0, mask, attended, q_part,
                             keys_and_values(result));
    return result;
  }
  const Tensor q_total = q.new_zeros(q.sizes(), at::kFloat);
  Pending<Tensor> so_far;
  for (int step = 0; step < steps; ++step) {
    const Pending<Tensor> next = step + 1 < steps ? pass_on(block, step) : nullptr;
    const Tensor block_part = block.new_empty(block.sizes());
    attend_to_block_backward(gradient, q, block, holder(step), mask, attended, q_part, block_part);
    q_total.add_(q_part);
    so_far = pass_on(so_far ? so_far().add_(block_part) : block_part.to(at::kFloat), step);
    if (next) block = next();
  }
  q_part.copy_(q_total);
  keys_and_values(result).copy_(so_far());
  return result;
}

}  // namespace weft
