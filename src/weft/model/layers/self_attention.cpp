#include "weft/model/layers/self_attention.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>

#include "weft/base/error.h"
#include "weft/kernels/autograd.h"
#include "weft/kernels/reference/blockwise.h"
#include "weft/model/layers/ring_attention.h"

namespace weft {
namespace {

class KeyValueCache final : public LayerCache {
 public:
  /// [1, capacity, kv_heads, head_dim]
  KeyValueCache(const Shape& shape, const at::TensorOptions& options)
      : keys_(at::empty(shape, options)), values_(at::empty(shape, options)) {}

  /// Appends the new keys and values, and points `heads` and `mask` at all of them.
  void extend(Heads& heads, AttentionMask& mask) {
    const int64_t added = heads.k.size(1);
    keys_.narrow(1, length_, added).copy_(heads.k);
    values_.narrow(1, length_, added).copy_(heads.v);
    length_ += added;
    heads.k = keys_.narrow(1, 0, length_);
    heads.v = values_.narrow(1, 0, length_);
    const Tensor positions = at::arange(length_, at::kLong).unsqueeze(0);
    mask.keys =
        TokenPositions{positions.new_zeros(positions.sizes()), positions}.to(keys_.device());
  }

 private:
  Tensor keys_;
  Tensor values_;
  int64_t length_ = 0;
};

Tensor norm_each_head(const Tensor& qkv, const AttentionConfig& config,
                      const RingAttention& attention, const ForwardContext& context) {
  const Ops* ops = &context.ops;
  const Module* query_norm = &context.modules.at(config.query_norm);
  const Module* key_norm = &context.modules.at(config.key_norm);
  const Heads input = attention.split(attention.unfuse(qkv.detach()));
  const auto fuse = [attention, shape = qkv.sizes().vec()](const Heads& heads) {
    Tensor fused = heads.v.new_empty(shape);
    const Heads parts = attention.split(attention.unfuse(fused));
    parts.q.copy_(heads.q);
    parts.k.copy_(heads.k);
    parts.v.copy_(heads.v);
    return fused;
  };
  const auto backward = [=](const Tensors& gradients) {
    const auto [q, k, v] = attention.split(attention.unfuse(gradients[0]));
    return Tensors{fuse({ops->norm_backward(q, input.q, *query_norm),
                         ops->norm_backward(k, input.k, *key_norm), v})};
  };
  const Tensor output = fuse(
      {ops->norm_forward(input.q, *query_norm), ops->norm_forward(input.k, *key_norm), input.v});
  return with_backward({qkv}, {output}, backward)[0];
}

/// Plain ATen, which autograd differentiates. The mean square spans the heads of all tp ranks.
Tensor norm_across_heads(const Tensor& qkv, const AttentionConfig& config,
                         const ForwardContext& context) {
  const Architecture& model = context.ops.model();
  if (model.norm != NormKind::rms || model.norm_offset != 0)
    fail("a norm across heads is implemented for plain RMSNorm only");
  const Mesh& mesh = context.ops.mesh();
  const Range heads = config.queries().units_of(mesh.size(Axis::tp), mesh.index(Axis::tp));
  const int64_t queries = heads.size() * config.head_dim;
  const int64_t keys = (qkv.size(2) - queries) / 2;
  const auto normalized = [&](const Tensor& part, const std::string& norm, const TpSection& whole) {
    // A key head that two ranks share is counted by the one with its first query head.
    const int64_t first_counted = heads.begin % whole.group == 0 ? 0 : config.head_dim;
    const Tensor x = part.to(at::kFloat);
    const Tensor squares =
        context.ops.sum_along_tp(x.slice(2, first_counted).square().sum(2, /*keepdim=*/true));
    const Tensor factor = squares.div(whole.size()).add(model.norm_epsilon).rsqrt();
    return x.mul(factor).mul(context.weight(norm)).to(part.scalar_type());
  };
  const Tensors parts = qkv.split_with_sizes({queries, keys, keys}, 2);
  return at::cat({normalized(parts[0], config.query_norm, config.queries()),
                  normalized(parts[1], config.key_norm, config.keys()), parts[2]},
                 2);
}

/// Applies RoPE to qkv in place. With a cache there is no backward pass.
LinearInput attend_to_sequence(const Tensor& qkv, const AttentionConfig& config,
                               const RingAttention& attention, const ForwardContext& context) {
  const RopeCosSin rope = config.rope ? context.pass.rope[*config.rope] : RopeCosSin();
  const auto rotate = [attention, rope, kernels = &context.ops.kernels()](const Tensor& fused,
                                                                          bool inverse) {
    if (!rope.cos.defined()) return;
    kernels->rotate(attention.queries_and_keys(fused).narrow(3, 0, 2 * rope.cos.size(2)), rope.cos,
                    rope.sin, inverse);
  };
  const Tensor fused = attention.unfuse(qkv.detach());
  rotate(fused, /*inverse=*/false);
  AttentionMask mask{.queries = context.pass.shards[context.ops.mesh().index(Axis::sp)],
                     .scale = config.scale,
                     .window = config.window,
                     .soft_cap = config.soft_cap};
  if (context.cache != nullptr) {
    Heads heads = attention.split(fused);
    dynamic_cast<KeyValueCache&>(*context.cache).extend(heads, mask);
    return {attention.attend(heads, mask).output.flatten(2)};
  }
  const AttentionResult result = attention.forward(fused, mask);
  const auto backward = [=](const Tensors& gradients) {
    const Tensor gradient =
        attention.backward(gradients[0].view(result.output.sizes()), fused, mask, result);
    rotate(gradient, /*inverse=*/true);
    return Tensors{gradient.flatten(2)};
  };
  return LinearInput::saved(with_backward({qkv}, {result.output.flatten(2)}, backward)[0]);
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
  weights.column_parallel(config_.qkv, {config_.queries(), config_.keys(), config_.keys()},
                          config_.qkv_bias, config_.qkv_groups);
  if (!config_.query_norm.empty()) {
    const TpSection one_head = TpSection::replicated(config_.head_dim);
    weights.norm(config_.query_norm, config_.norms_span_heads ? config_.queries() : one_head);
    weights.norm(config_.key_norm, config_.norms_span_heads ? config_.keys() : one_head);
  }
  weights.row_parallel(config_.output, config_.queries(), config_.output_bias);
}

Tensor SelfAttention::forward(const LinearInput& input, const ForwardContext& context) const {
  const Ops& ops = context.ops;
  const RingAttention attention(
      config_.sizes(), ops.mesh(),
      ops.computation().vanilla_attention ? reference_kernels() : ops.kernels(), context.pass);
  Tensor qkv = context.column_parallel(input, config_.qkv.front());
  if (!config_.query_norm.empty()) {
    qkv = config_.norms_span_heads ? norm_across_heads(qkv, config_, context)
                                   : norm_each_head(qkv, config_, attention, context);
  }
  return context.row_parallel(attend_to_sequence(qkv, config_, attention, context), config_.output);
}

SublayerCost SelfAttention::cost(const CostContext& context) const {
  const double queries = config_.queries().largest_part(context.tp);
  const double keys = config_.keys().largest_part(context.tp);
  const double qkv_bytes = context.value_bytes * (queries + 2 * keys);
  const double norm_bytes = config_.query_norm.empty() ? 0
                            : config_.norms_span_heads ? 8 * (queries + keys)
                                                       : qkv_bytes;
  const double log_sum_exp_bytes = 4 * queries / config_.head_dim;
  return {.kept_bytes = qkv_bytes + norm_bytes + context.value_bytes * queries + log_sum_exp_bytes,
          .ring_values = 2 * keys};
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

std::unique_ptr<LayerCache> SelfAttention::make_cache(const CacheShape& shape) const {
  return std::make_unique<KeyValueCache>(
      Shape{1, shape.capacity, config_.kv_heads, config_.head_dim}, shape.options);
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
