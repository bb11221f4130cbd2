#include "weft/model/layers/self_attention.h"

#include "weft/kernels/autograd.h"
#include "weft/kernels/reference/blockwise.h"
#include "weft/model/layers/attention_heads.h"
#include "weft/model/layers/cached_attention.h"
#include "weft/model/layers/ring_attention.h"

namespace weft {
namespace {

/// A sink is one more block of keys, so it is merged once, after the ring.
AttentionResult with_sinks(const AttentionResult& attended, const Tensor& sinks) {
  const Tensor& sums = attended.log_sum_exp;
  const Tensor lead = sums.sub(sinks.unsqueeze(1));
  const Tensor kept = lead.sigmoid().transpose(1, 2).unsqueeze(3);
  return {attended.output.mul(kept).to(attended.output.scalar_type()).contiguous(),
          sums.maximum(sinks.unsqueeze(1)).add(lead.abs().neg().exp().log1p())};
}

Tensor sinks_gradient(const Tensor& upstream, const AttentionResult& attended,
                      const Tensor& sinks) {
  const Tensor probabilities = sinks.unsqueeze(1).sub(attended.log_sum_exp).exp();
  const Tensor expected = upstream.to(at::kFloat).mul(attended.output).sum(3).transpose(1, 2);
  return probabilities.mul(expected).sum(at::IntArrayRef{0, 2}).neg();
}

double attention_kernel_bytes(const AttentionConfig& config, const CostContext& context,
                              double tokens) {
  const double queries = config.queries().largest_part(context.tp);
  const double keys = config.keys().largest_part(context.tp);
  const double heads = queries / config.head_dim;
  const double seen = std::min<double>(tokens, divide_up(context.longest_row, context.sp));
  const double block_queries = std::min<double>(tokens, AttentionBlock().queries);
  if (context.is_tpu()) {
    // Keys and values for every head, with their gradients, and four arrays of a band's scores.
    return 16 * queries * tokens +
           16 * heads * block_queries * std::min(tokens, seen + block_queries);
  }
  if (!context.is_gpu()) return 8 * keys * tokens + 16.0 * context.threads * seen * config.head_dim;
  if (config.soft_cap || !context.model.alibi_slopes.empty()) {
    return 4 * (queries + 2 * keys) * tokens +
           24 * heads * block_queries * std::min<double>(tokens, AttentionBlock().keys);
  }
  // libtorch's kernels make gradients for the keys and values of every head, and sum those of the
  // queries in float32, padded to as much again. The memory-efficient kernel also copies the keys
  // for every head.
  const double size = context.value_bytes;
  return (size * (3 * queries + 2 * keys) + (size < 4 ? 8 : 16) * queries) * tokens;
}

}  // namespace

void SelfAttention::declare(WeightBuilder& weights) const {
  const TpSection queries{config_.heads, config_.head_dim * (config_.has_output_gate ? 2 : 1)};
  weights.column_parallel(config_.qkv,
                          config_.reads_shared_keys
                              ? WeightBuilder::Sections{queries}
                              : WeightBuilder::Sections{queries, config_.keys(), config_.keys()},
                          config_.qkv_bias, config_.qkv_groups);
  const TpSection one_head = TpSection::replicated(config_.head_dim);
  if (!config_.query_norm.empty())
    weights.norm(config_.query_norm, config_.norms_span_heads ? config_.queries() : one_head);
  if (!config_.key_norm.empty())
    weights.norm(config_.key_norm, config_.norms_span_heads ? config_.keys() : one_head);
  if (!config_.sinks.empty()) weights.tensor(config_.sinks, {config_.heads}, {}, 0);
  weights.row_parallel(config_.output, config_.queries(), config_.output_bias);
}

Tensor SelfAttention::attend(const Tensor& qkv, const ForwardContext& context) const {
  const Ops& ops = context.ops;
  const RingAttention attention(
      config_.sizes(), ops.mesh(),
      ops.computation().vanilla_attention ? reference_kernels() : ops.kernels(), context.pass);
  const RopeCosSin rope = config_.rope ? context.pass.rope[*config_.rope] : RopeCosSin();
  const auto rotate = [attention, rope, kernels = &ops.kernels()](const Tensor& fused,
                                                                  bool inverse) {
    if (!rope.cos.defined()) return;
    kernels->rotate(attention.queries_and_keys(fused).narrow(3, 0, 2 * rope.cos.size(2)), rope.cos,
                    rope.sin, inverse);
  };
  const Tensor fused = attention.unfuse(qkv.detach());
  rotate(fused, /*inverse=*/false);

  const AttentionMask mask{.queries = context.places(),
                           .scale = config_.scale,
                           .window = config_.window,
                           .soft_cap = config_.soft_cap};
  AttentionResult result = context.cache != nullptr
                               ? attend_with_cache(attention, fused, mask, config_, context)
                               : attention.forward(fused, mask);
  Tensors inputs{qkv};
  Tensor sinks;
  if (!config_.sinks.empty()) {
    sinks = inputs.emplace_back(context.weight(config_.sinks)).detach();
    result = with_sinks(result, sinks);
  }
  if (context.cache != nullptr) return result.output.flatten(2);
  const auto backward = [=](const Tensors& gradients) {
    const Tensor upstream = gradients[0].view(result.output.sizes());
    const Tensor gradient = attention.backward(upstream, fused, mask, result);
    rotate(gradient, /*inverse=*/true);
    Tensors all{gradient.flatten(2)};
    if (sinks.defined()) all.push_back(sinks_gradient(upstream, result, sinks));
    return all;
  };
  return with_backward(inputs, {result.output.flatten(2)}, backward)[0];
}

Tensor SelfAttention::forward(const LinearInput& input, const ForwardContext& context) const {
  const auto [qkv, gate] =
      prepare_heads(context.column_parallel(input, config_.qkv.front()), config_, context);
  Tensor output = attend(qkv, context);
  if (gate.defined()) output = output.mul(gate.sigmoid().flatten(2));
  return context.row_parallel(LinearInput::saved(output), config_.output);
}

SublayerCost SelfAttention::cost(const CostContext& context) const {
  const double queries = config_.queries().largest_part(context.tp);
  const double keys = config_.keys().largest_part(context.tp);
  const double qkv_bytes = context.value_bytes * (queries + 2 * keys);
  const double norm_bytes = config_.query_norm.empty() ? 0
                            : config_.norms_span_heads ? 8 * (queries + keys)
                                                       : qkv_bytes;
  const double log_sum_exp_bytes = 4 * queries / config_.head_dim;
  // A gate adds its logits, its sigmoids and the product.
  const double output_bytes = context.value_bytes * queries * (config_.has_output_gate ? 4 : 1);
  const bool publishes = !config_.shared_keys.empty() && !config_.reads_shared_keys;
  return {.kept_bytes = qkv_bytes + norm_bytes + output_bytes + log_sum_exp_bytes,
          .ring_values = 2 * keys,
          .shared_bytes = publishes ? (context.value_bytes + 4) * 2 * keys : 0};
}

double SelfAttention::scratch_bytes(const CostContext& context, double tokens) const {
  const double queries = config_.queries().largest_part(context.tp);
  const double keys = config_.keys().largest_part(context.tp);
  double bytes = context.value_bytes * (2 * queries + 2 * keys) * tokens +
                 attention_kernel_bytes(config_, context, tokens);
  if (context.shares_prefixes) {
    // A group's keys and values, their gradients in both dtypes, and the kernel's sums of those.
    const double repeated = 2 * keys * group_size_factor * tokens;
    const double per_head = context.is_gpu() ? queries / keys : 1;
    bytes += (2 * context.value_bytes + 4 * per_head) * repeated + 8 * keys * tokens;
  }
  if (context.sp > 1) bytes += (4 * queries + 32 * keys) * tokens;
  if (context.vanilla_attention)
    bytes += (20 * queries / config_.head_dim + 1) * tokens * tokens *
             (context.shares_prefixes ? group_size_factor : 1);
  return bytes;
}

// Two matmuls over the causal half of the scores, minus what the window hides.
double SelfAttention::sequence_flops(double length, int tp) const {
  const double hidden = config_.window ? std::max(0.0, length - *config_.window) : 0;
  return 2.0 * config_.queries().largest_part(tp) * (length * length - hidden * hidden);
}

CacheSpec SelfAttention::cache_spec(const CacheContext& context) const {
  if (config_.reads_shared_keys) return {};
  const int64_t heads = config_.keys().units_of(context.tp, context.tp_index).size();
  const CacheTensor each{{heads, config_.head_dim}, context.compute};
  return {.per_token = {each, each}};
}

std::vector<AttentionConfig> attention_layers(const Architecture& model) {
  std::vector<AttentionConfig> configs;
  for (const SelfAttention* layer : model.sublayers<SelfAttention>())
    configs.push_back(layer->config());
  return configs;
}

std::vector<HeadSizes> distinct_head_sizes(const Architecture& model) {
  std::vector<HeadSizes> all;
  for (const SelfAttention* layer : model.sublayers<SelfAttention>()) {
    if (std::ranges::count(all, layer->config().sizes()) == 0)
      all.push_back(layer->config().sizes());
  }
  return all;
}

std::optional<int64_t> most_attention_heads(const Architecture& model) {
  std::optional<int64_t> most;
  for (const SelfAttention* layer : model.sublayers<SelfAttention>())
    most = std::max(most.value_or(0), layer->config().heads);
  return most;
}

}  // namespace weft
