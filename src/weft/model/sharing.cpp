#include "weft/model/sharing.h"

#include "weft/base/error.h"

namespace weft {
namespace {

Usage usage_of(const TpSplit& cut, const Architecture& model, int ranks) {
  const TpShard whole(model, 1, 0);
  int64_t group_size = 0;
  for (const TpSection section : cut.sections) group_size += whole.of(section).size() / cut.groups;
  Usage usage{cut.dim};
  for (int index = 0; index < ranks; ++index) {
    const TpShard share(model, ranks, index);
    std::vector<Range>& ranges = usage.ranges.emplace_back();
    int64_t offset = 0;
    for (const TpSection section : cut.sections) {
      const int64_t size = whole.of(section).size() / cut.groups;
      for (int64_t group = 0; group < cut.groups; ++group) {
        const Range part = share.of(section).shifted(-group * size).overlap({0, size});
        if (!part.empty()) ranges.push_back(part.shifted(group * group_size + offset));
      }
      offset += size;
    }
    if (ranges.empty()) ranges.push_back({offset, offset});
  }
  return usage;
}

}  // namespace

TpShard::TpShard(const Architecture& model, int ranks, int index)
    : hidden(model.hidden),
      head_dim(model.head_dim),
      heads(even_part(model.heads, ranks, index)),
      mlp(even_part(model.mlp_width, ranks, index)),
      expert_mlp(even_part(model.moe.width, ranks, index)),
      vocabulary(even_part(model.vocabulary, ranks, index)) {
  const int64_t group = model.heads / model.kv_heads;
  if (!heads.empty()) kv_heads = {heads.begin / group, divide_up(heads.end, group)};
}

Range TpShard::of(TpSection section) const {
  switch (section) {
    case TpSection::heads: return {heads.begin * head_dim, heads.end * head_dim};
    case TpSection::kv_heads: return {kv_heads.begin * head_dim, kv_heads.end * head_dim};
    case TpSection::one_head: return {0, head_dim};
    case TpSection::residual: return {0, hidden};
    case TpSection::mlp: return mlp;
    case TpSection::expert_mlp: return expert_mlp;
    case TpSection::vocabulary: return vocabulary;
  }
  fail("unknown section {}", static_cast<int>(section));
}

Splits built_in_splits(const StoredTensor& tensor) {
  Splits splits(tensor.shape.size());
  if (tensor.cut) splits[tensor.cut->dim] = {Axis::tp};
  splits.front().insert(splits.front().end(), {Axis::fsdp, Axis::sp});
  return splits;
}

Layout layout_of(const StoredTensor& tensor, const SplitsByName& storage, const Architecture& model,
                 const MeshShape& mesh) {
  const auto ruled = storage.find(tensor.name);
  Layout layout{tensor.shape, ruled != storage.end() ? ruled->second : built_in_splits(tensor)};
  if (tensor.cut) layout.usage = usage_of(*tensor.cut, model, mesh.size(Axis::tp));
  return layout;
}

}  // namespace weft
