#include <ATen/ops/cat.h>

#include "weft/kernels/reference/blockwise.h"
#include "weft/kernels/xla/xla_kernels.h"

namespace weft {
namespace {

Tensor cut_to(const Tensor& x, Range tokens, int64_t dim = 1) {
  return x.defined() ? x.narrow(dim, tokens.begin, tokens.size()) : x;
}

/// A block of queries, and all keys that any of them may see in any batch of this shape.
struct Band {
  Range queries;
  Range keys;
  Heads heads;
  AttentionMask mask;
};

std::vector<Band> bands_of(const Heads& heads, const AttentionMask& mask) {
  const Range all{0, heads.q.size(1)};
  const int64_t longest_segment =
      std::min(mask.queries.longest_segment.value_or(all.end), mask.window.value_or(all.end));
  const auto cut_places = [](const TokenPositions& places, Range tokens) {
    return TokenPositions{cut_to(places.segments, tokens), cut_to(places.positions, tokens)};
  };
  std::vector<Band> bands;
  const int64_t block = AttentionBlock().queries;
  for (int64_t first = 0; first < all.end; first += block) {
    const Range queries = all.overlap({first, first + block});
    const Range keys = all.overlap({first - longest_segment, queries.end});
    const Heads seen{cut_to(heads.q, queries), cut_to(heads.k, keys), cut_to(heads.v, keys)};
    Band& band = bands.emplace_back(Band{queries, keys, seen, mask});
    band.mask.queries = cut_places(mask.queries, queries);
    band.mask.keys = cut_places(mask.keys, keys);
    band.mask.key_bias = cut_to(mask.key_bias, keys, 2);
  }
  return bands;
}

}  // namespace

bool XlaKernels::takes_flash(const AttentionMask& mask) const {
  const int64_t longest_segment =
      mask.queries.longest_segment.value_or(mask.queries.segments.size(1));
  return options_.uses_flash && !mask.soft_cap && !mask.key_bias.defined() &&
         mask.window.value_or(longest_segment) >= longest_segment;
}

xla::Flash XlaKernels::flash(const Heads& heads, const AttentionMask& mask) const {
  const int64_t count = heads.q.size(2);
  const auto for_each_head = [&](const Tensor& x) {
    return x.transpose(1, 2).unsqueeze(2).expand({-1, -1, count / x.size(2), -1, -1}).flatten(1, 2);
  };
  return {{for_each_head(heads.q), for_each_head(heads.k), for_each_head(heads.v)},
          mask.queries.segments,
          mask.scale,
          xla_row_sharding + (count % options_.tp == 0 ? ",tp" : ",")};
}

AttentionResult XlaKernels::attention(const Heads& heads, const AttentionMask& mask) const {
  if (takes_flash(mask)) {
    const auto [output, log_sum_exp] = flash(heads, mask).forward();
    return {output.transpose(1, 2), log_sum_exp};
  }
  Tensors outputs;
  Tensors sums;
  for (Band& band : bands_of(heads, mask)) {
    if (!outputs.empty())
      band.heads.q = xla::optimization_barrier({band.heads.q, outputs.back()}).front();
    const AttentionResult part = ReferenceKernels::attention(band.heads, band.mask);
    outputs.push_back(part.output);
    sums.push_back(part.log_sum_exp);
  }
  return {at::cat(outputs, 1), at::cat(sums, 2)};
}

void XlaKernels::attention_backward(const Tensor& gradient, const Heads& heads,
                                    const AttentionMask& mask, const AttentionResult& attended,
                                    const Heads& heads_gradient) const {
  if (takes_flash(mask)) {
    const auto [q, k, v] = flash(heads, mask)
                               .backward(gradient.transpose(1, 2),
                                         {attended.output.transpose(1, 2), attended.log_sum_exp});
    const auto summed = [&](const Tensor& x) {
      return x.unflatten(1, {heads.k.size(2), -1}).sum(2, false, at::kFloat).transpose(1, 2);
    };
    heads_gradient.q.copy_(q.transpose(1, 2));
    heads_gradient.k.copy_(summed(k));
    heads_gradient.v.copy_(summed(v));
    return;
  }
  const auto zeros = [](const Tensor& like) { return like.new_zeros(like.sizes(), at::kFloat); };
  const Tensor keys = zeros(heads.k);
  const Tensor values = zeros(heads.v);
  Tensors queries;
  for (Band& band : bands_of(heads, mask)) {
    // Otherwise the compiler would keep the forward pass's scores in memory and reuse them here.
    band.heads.q =
        xla::optimization_barrier({band.heads.q, queries.empty() ? gradient : queries.back()})
            .front();
    const Heads part{zeros(band.heads.q), zeros(band.heads.k), zeros(band.heads.v)};
    ReferenceKernels::attention_backward(
        cut_to(gradient, band.queries), band.heads, band.mask,
        {cut_to(attended.output, band.queries), cut_to(attended.log_sum_exp, band.queries, 2)},
        part);
    queries.push_back(part.q);
    cut_to(keys, band.keys).add_(part.k);
    cut_to(values, band.keys).add_(part.v);
  }
  heads_gradient.q.copy_(at::cat(queries, 1));
  heads_gradient.k.copy_(keys);
  heads_gradient.v.copy_(values);
}

}  // namespace weft
