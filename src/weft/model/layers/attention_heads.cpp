#include "weft/model/layers/attention_heads.h"

#include <ATen/ops/cat.h>

#include "weft/base/error.h"

namespace weft {
namespace {

/// Plain ATen, which autograd differentiates. The mean square spans the heads of all tp ranks.
Tensor norm_across_heads(const Tensor& part, const std::string& norm, const TpSection& whole,
                         int64_t first_query_head, const ForwardContext& context) {
  const Architecture& model = context.ops.model();
  if (model.norm != NormKind::rms || model.norm_offset != 0)
    fail("a norm across heads is implemented for plain RMSNorm only");
  // A key head that two ranks share is counted by the one with its first query head.
  const int64_t first_counted = first_query_head % whole.group == 0 ? 0 : whole.unit_size;
  const Tensor x = part.flatten(2).to(at::kFloat);
  const Tensor squares =
      context.ops.sum_along_tp(x.slice(2, first_counted).square().sum(2, /*keepdim=*/true));
  const Tensor factor = squares.div(whole.size()).add(model.norm_epsilon).rsqrt();
  return x.mul(factor).mul(context.weight(norm)).to(part.scalar_type()).view(part.sizes());
}

Tensor grown_by_position(const Tensor& q, const AttentionConfig& config, const Tensor& positions) {
  const Tensor periods = positions.div(config.query_growth_period, "floor").to(at::kFloat);
  const Tensor factors = periods.log1p().mul(config.query_growth).add(1);
  return q.mul(factors.unsqueeze(2).unsqueeze(3)).to(q.scalar_type());
}

bool changes_heads(const AttentionConfig& config) {
  return !config.query_norm.empty() || config.norms_values || config.values_are_keys ||
         config.has_output_gate || config.query_growth != 0 || !config.shared_keys.empty();
}

}  // namespace

PreparedHeads prepare_heads(const Tensor& projected, const AttentionConfig& config,
                            const ForwardContext& context) {
  if (!changes_heads(config)) return {projected};
  const Range heads = context.units_of(config.queries());
  const int64_t keys = config.reads_shared_keys ? 0 : context.units_of(config.keys()).size();
  const Shape counts{heads.size() * (config.has_output_gate ? 2 : 1), keys,
                     config.values_are_keys ? 0 : keys};
  const Tensors parts = projected.unflatten(2, {counts[0] + counts[1] + counts[2], config.head_dim})
                            .split_with_sizes(counts, 2);
  const auto normed = [&](const Tensor& x, const std::string& norm, const TpSection& whole) {
    if (norm.empty()) return x;
    return config.norms_span_heads ? norm_across_heads(x, norm, whole, heads.begin, context)
                                   : context.norm(x, norm);
  };

  PreparedHeads result;
  Tensor q = parts[0];
  if (config.has_output_gate) {
    const Tensors halves = q.unflatten(2, {heads.size(), 2}).unbind(3);
    q = halves[0];
    result.gate = halves[1];
  }
  q = normed(q, config.query_norm, config.queries());
  if (config.query_growth != 0) q = grown_by_position(q, config, context.places().positions);

  SharedTensors& shared = *context.pass.shared;
  if (config.reads_shared_keys) {
    result.qkv =
        at::cat({q, shared.read(config.shared_keys, context.pass.differentiates)}, 2).flatten(2);
    return result;
  }
  const Tensor k = normed(parts[1], config.key_norm, config.keys());
  Tensor v = parts[config.values_are_keys ? 1 : 2];
  if (config.norms_values) v = context.ops.norm(v);
  result.qkv = at::cat({q, k, v}, 2).flatten(2);
  if (!config.shared_keys.empty())
    result.qkv = shared.publish(config.shared_keys, at::cat({k, v}, 2), result.qkv);
  return result;
}

}  // namespace weft
