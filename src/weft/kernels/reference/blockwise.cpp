#include "weft/kernels/reference/blockwise.h"

#include <cmath>

#include "weft/kernels/options.h"

namespace weft {
namespace {

Tensor tokens_of(const Tensor& x, Range tokens, int64_t dim = 1) {
  return x.defined() ? x.narrow(dim, tokens.begin, tokens.size()) : x;
}

/// The smallest range that covers every key that `queries` may see. Returns all keys if reading the
/// positions would need a device synchronization.
Range visible_keys(const AttentionMask& mask, Range queries) {
  const TokenPositions* own = mask.queries.readable();
  const TokenPositions* other = mask.keys.readable();
  const int64_t keys = mask.keys.segments.size(1);
  if (own == nullptr || other == nullptr) return {0, keys};
  const Tensor segments = tokens_of(own->segments, queries);
  const Tensor positions = tokens_of(own->positions, queries);
  const auto [least_segment, most_segment] = segments.aminmax();
  const auto [earliest, latest] = positions.aminmax();
  Tensor seen = other->segments.ge(least_segment)
                    .logical_and(other->segments.le(most_segment))
                    .logical_and(other->positions.le(latest));
  if (mask.window) seen = seen.logical_and(other->positions.gt(earliest.sub(*mask.window)));
  const Tensor places = seen.any(0).nonzero();
  if (places.numel() == 0) return {};
  return {places[0].item<int64_t>(), places[-1].item<int64_t>() + 1};
}

/// One block of queries and keys. The queries are float32, so the reference kernel's results are
/// too.
struct Tile {
  Range queries;
  Range keys;
  Heads heads;
  AttentionMask mask;
};

void for_each_tile(const Heads& heads, const AttentionMask& mask, AttentionBlock block,
                   const std::function<void(const Tile&)>& visit) {
  check_options(mask);
  const auto places_of = [](const TokenPositions& places, Range tokens) {
    return TokenPositions{tokens_of(places.segments, tokens), tokens_of(places.positions, tokens)};
  };
  const Range all{0, heads.q.size(1)};
  for (int64_t query = 0; query < all.end; query += block.queries) {
    const Range queries = all.overlap({query, query + block.queries});
    const Range seen = visible_keys(mask, queries);
    const Tensor q = tokens_of(heads.q, queries).to(at::kFloat);
    for (int64_t key = seen.begin; key < seen.end; key += block.keys) {
      const Range keys = seen.overlap({key, key + block.keys});
      Tile tile{queries, keys, {q, tokens_of(heads.k, keys), tokens_of(heads.v, keys)}, mask};
      tile.mask.queries = places_of(mask.queries, queries);
      tile.mask.keys = places_of(mask.keys, keys);
      tile.mask.key_bias = tokens_of(mask.key_bias, keys, 2);
      visit(tile);
    }
  }
}

AttentionResult for_queries(const AttentionResult& all, Range queries) {
  return {tokens_of(all.output, queries), tokens_of(all.log_sum_exp, queries, 2)};
}

Tensor float32_zeros_like(const Tensor& x) { return x.new_zeros(x.sizes(), at::kFloat); }

}  // namespace

void merge(AttentionResult& total, const AttentionResult& part) {
  // Not logaddexp, for which PyTorch/XLA falls back to the host.
  const Tensor larger = total.log_sum_exp.maximum(part.log_sum_exp);
  const Tensor gap = total.log_sum_exp.minimum(part.log_sum_exp).sub(larger);
  const Tensor joint = larger.add(gap.exp().log1p().masked_fill(larger.isneginf(), 0));
  const auto share = [&](const AttentionResult& some) {
    const Tensor& own = some.log_sum_exp;
    return own.sub(joint).exp().masked_fill(own.isneginf(), 0).transpose(1, 2).unsqueeze(3);
  };
  total.output.mul_(share(total)).addcmul_(part.output, share(part));
  total.log_sum_exp.copy_(joint);
}

AttentionResult blockwise_attention(const Heads& heads, const AttentionMask& mask,
                                    AttentionBlock block) {
  const Tensor& q = heads.q;
  const AttentionResult all{float32_zeros_like(q),
                            q.new_full({q.size(0), q.size(2), q.size(1)}, -INFINITY, at::kFloat)};
  for_each_tile(heads, mask, block, [&](const Tile& tile) {
    AttentionResult so_far = for_queries(all, tile.queries);
    merge(so_far, reference_kernels().attention(tile.heads, tile.mask));
  });
  return {all.output.to(q.scalar_type()), all.log_sum_exp};
}

void blockwise_attention_backward(const Tensor& gradient, const Heads& heads,
                                  const AttentionMask& mask, const AttentionResult& attended,
                                  const Heads& heads_gradient, AttentionBlock block) {
  const auto zeros_like = [](const Heads& like) {
    return Heads{float32_zeros_like(like.q), float32_zeros_like(like.k),
                 float32_zeros_like(like.v)};
  };
  const Heads sums = zeros_like(heads);
  for_each_tile(heads, mask, block, [&](const Tile& tile) {
    const Heads part = zeros_like(tile.heads);
    reference_kernels().attention_backward(tokens_of(gradient, tile.queries), tile.heads, tile.mask,
                                           for_queries(attended, tile.queries), part);
    tokens_of(sums.q, tile.queries).add_(part.q);
    tokens_of(sums.k, tile.keys).add_(part.k);
    tokens_of(sums.v, tile.keys).add_(part.v);
  });
  heads_gradient.q.copy_(sums.q);
  heads_gradient.k.copy_(sums.k);
  heads_gradient.v.copy_(sums.v);
}

}  // namespace weft
