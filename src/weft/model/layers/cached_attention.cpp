#include "weft/model/layers/cached_attention.h"

#include <ATen/ops/arange.h>

namespace weft {
namespace {

/// The cached keys (0) or values (1). A layer that shares them reads the other layer's.
Tensor cache_tensor(size_t index, const AttentionConfig& config, const ForwardContext& context) {
  if (config.shared_keys.empty()) return context.cache->per_token[index];
  const std::string name = config.shared_keys + (index == 0 ? ", cached k" : ", cached v");
  if (config.reads_shared_keys) return context.pass.shared->read(name, /*differentiates=*/false);
  const Tensor& own = context.cache->per_token[index];
  return context.pass.shared->publish(name, own, own);
}

}  // namespace

AttentionResult attend_with_cache(const RingAttention& attention, const Tensor& fused,
                                  AttentionMask mask, const AttentionConfig& config,
                                  const ForwardContext& context) {
  const CacheSlots& slots = *context.pass.slots;
  const Tensor keys = cache_tensor(0, config, context);
  const Tensor values = cache_tensor(1, config, context);
  const Tensor new_slots = config.reads_shared_keys ? Tensor() : slots.new_tokens;
  if (slots.is_decoding()) {
    const Range heads = context.units_of(config.queries());
    const int64_t group = config.keys().group;
    PagedAttention input{fused,        keys,
                         values,       new_slots,
                         slots.pages,  mask.queries.positions,
                         group,        heads.begin % group,
                         mask.scale,   mask.window,
                         mask.soft_cap};
    if (context.pass.alibi_slopes.defined()) {
      mask.keys.positions = at::arange(input.most_keys(), slots.pages.options()).unsqueeze(0);
      input.key_bias = attention.biased(mask, {0, heads.size()}).key_bias;
    }
    return context.ops.kernels().paged_attention(input);
  }

  // A chunk has many queries for each key, so gathering the keys for training's kernel costs
  // little.
  const Heads added = attention.split(fused);
  if (new_slots.defined()) {
    keys.index_copy_(0, new_slots, added.k[0]);
    values.index_copy_(0, new_slots, added.v[0]);
  }
  mask.keys = slots.all_places;
  return attention.attend({added.q, keys.index_select(0, slots.all_tokens).unsqueeze(0),
                           values.index_select(0, slots.all_tokens).unsqueeze(0)},
                          mask);
}

}  // namespace weft
