#include "weft/model/layers/latent_attention.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>

namespace weft {
namespace {

constexpr const char* query_direct = "self_attn.q_proj";
constexpr const char* query_down = "self_attn.q_a_proj";
constexpr const char* query_latent_norm = "self_attn.q_a_layernorm";
constexpr const char* query_up = "self_attn.q_b_proj";
constexpr const char* key_value_down = "self_attn.kv_a_proj_with_mqa";
constexpr const char* key_value_norm = "self_attn.kv_a_layernorm";
constexpr const char* key_value_up = "self_attn.kv_b_proj";

AttentionConfig with_padded_heads(AttentionConfig attention, const LatentConfig& latent) {
  attention.kv_heads = attention.heads;
  attention.head_dim = std::max(latent.plain_dim + latent.rotary_dim, latent.value_dim);
  return attention;
}

Tensor padded_to(const Tensor& x, int64_t width) {
  return x.size(-1) == width ? x : at::constant_pad_nd(x, {0, width - x.size(-1)});
}

}  // namespace

LatentAttention::LatentAttention(AttentionConfig attention, const LatentConfig& latent)
    : SelfAttention(with_padded_heads(std::move(attention), latent)), latent_(latent) {}

void LatentAttention::declare(WeightBuilder& weights) const {
  const int64_t hidden = weights.model().hidden;
  const int64_t heads = config().heads;
  const auto through_latent = [&](int64_t rank, const char* norm, const char* up,
                                  int64_t head_width) {
    weights.with_hidden(rank, [&] {
      weights.norm(norm, {}, latent_norm_epsilon);
      weights.column_parallel({up}, {{heads, head_width}}, /*has_bias=*/false);
    });
  };
  const int64_t query_dim = latent_.plain_dim + latent_.rotary_dim;
  if (latent_.query_rank == 0) {
    weights.column_parallel({query_direct}, {{heads, query_dim}}, /*has_bias=*/false);
  } else {
    weights.replicated(query_down, hidden, latent_.query_rank, latent_.has_bias);
    through_latent(latent_.query_rank, query_latent_norm, query_up, query_dim);
  }
  weights.replicated(key_value_down, hidden, latent_.key_value_rank + latent_.rotary_dim,
                     latent_.has_bias);
  through_latent(latent_.key_value_rank, key_value_norm, key_value_up,
                 latent_.plain_dim + latent_.value_dim);
  weights.row_parallel(config().output, {heads, latent_.value_dim}, latent_.has_bias);
}

/// RoPE's kernel takes the start of a head, and pairs its two halves.
Tensor LatentAttention::as_head(const Tensor& rotary, const Tensor& plain) const {
  Tensors parts = latent_.rotates_neighbours
                      ? rotary.unflatten(3, {latent_.rotary_dim / 2, 2}).unbind(4)
                      : Tensors{rotary};
  parts.push_back(plain);
  return padded_to(at::cat(parts, 3), config().head_dim);
}

Tensor LatentAttention::forward(const LinearInput& input, const ForwardContext& context) const {
  const auto& [query_rank, key_value_rank, plain_dim, rotary_dim, value_dim, rotates_neighbours,
               has_bias] = latent_;
  const int64_t heads = context.units_of(config().queries()).size();
  const auto expanded = [&](const Tensor& latent, const char* norm, const char* up) {
    return context.column_parallel(LinearInput::saved(context.norm(latent, norm)), up);
  };
  const auto by_head = [&](const Tensor& x, int64_t first, int64_t second) {
    return x.unflatten(2, {heads, first + second}).split_with_sizes({first, second}, 3);
  };
  const Tensors q = by_head(query_rank == 0 ? context.column_parallel(input, query_direct)
                                            : expanded(context.replicated(input, query_down),
                                                       query_latent_norm, query_up),
                            plain_dim, rotary_dim);
  const Tensors down =
      context.replicated(input, key_value_down).split_with_sizes({key_value_rank, rotary_dim}, 2);
  const Tensors kv = by_head(expanded(down[0], key_value_norm, key_value_up), plain_dim, value_dim);
  const Tensor rotary_key =
      context.ops.copy_to_tp(down[1]).unsqueeze(2).expand({-1, -1, heads, -1});

  const int64_t head_dim = config().head_dim;
  const Tensor qkv =
      at::cat({as_head(q[1], q[0]), as_head(rotary_key, kv[0]), padded_to(kv[1], head_dim)}, 2);
  const Tensor output =
      attend(qkv.flatten(2), context).unflatten(2, {heads, head_dim}).narrow(3, 0, value_dim);
  return context.row_parallel(LinearInput::saved(output.contiguous().flatten(2)), config().output);
}

SublayerCost LatentAttention::cost(const CostContext& context) const {
  SublayerCost cost = SelfAttention::cost(context);
  const int64_t values = TpSection{config().heads, latent_.value_dim}.largest_part(context.tp);
  cost.kept_bytes +=
      context.value_bytes *
      (values + 2 * (latent_.query_rank + latent_.key_value_rank) + latent_.rotary_dim);
  return cost;
}

}  // namespace weft
