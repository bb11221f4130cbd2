#include "weft/model/sharing.h"

namespace weft {
namespace {

Usage usage_of(const TpSplit& split, int ranks) {
  int64_t group_size = 0;
  for (const TpSection& section : split.sections) group_size += section.size() / split.groups;
  Usage usage{split.dim};
  for (int index = 0; index < ranks; ++index) {
    std::vector<Range>& ranges = usage.ranges.emplace_back();
    int64_t offset = 0;
    for (const TpSection& section : split.sections) {
      const int64_t size = section.size() / split.groups;
      for (int64_t group = 0; group < split.groups; ++group) {
        const Range part = section.part_of(ranks, index).shifted(-group * size).overlap({0, size});
        if (!part.empty()) ranges.push_back(part.shifted(group * group_size + offset));
      }
      offset += size;
    }
    if (ranges.empty()) ranges.push_back({offset, offset});
  }
  return usage;
}

}  // namespace

Range TpSection::units_of(int ranks, int index) const {
  if (is_replicated) return {0, units};
  const Range served = even_part(units * group, ranks, index);
  const int64_t first = served.begin / group;
  return {first, served.empty() ? first : divide_up(served.end, group)};
}

Range TpSection::part_of(int ranks, int index) const {
  const Range own = units_of(ranks, index);
  return {own.begin * unit_size, own.end * unit_size};
}

int64_t TpSection::largest_part(int ranks) const {
  int64_t largest = 0;
  for (int index = 0; index < ranks; ++index)
    largest = std::max(largest, part_of(ranks, index).size());
  return largest;
}

Splits built_in_splits(const StoredTensor& tensor) {
  Splits splits(tensor.shape.size());
  if (tensor.split) splits[tensor.split->dim] = {Axis::tp};
  splits.front().insert(splits.front().end(), {Axis::fsdp, Axis::sp});
  return splits;
}

Layout layout_of(const StoredTensor& tensor, const SplitsByName& storage, const MeshShape& mesh) {
  const auto ruled = storage.find(tensor.name);
  Layout layout{tensor.shape, ruled != storage.end() ? ruled->second : built_in_splits(tensor)};
  if (tensor.split) layout.usage = usage_of(*tensor.split, mesh.size(Axis::tp));
  const int ep = mesh.size(Axis::ep);
  const bool names_ep = std::ranges::count(layout.sharding_axes(), Axis::ep) > 0;
  for (Axes& axes : layout.splits) {
    const auto fsdp = std::ranges::find(axes, Axis::fsdp);
    if (!names_ep && fsdp != axes.end()) axes.insert(fsdp + 1, Axis::ep);
    if (ep == 1 || tensor.expert) std::erase(axes, Axis::ep);
  }
  for (int index = 0; ep > 1 && tensor.expert && !layout.ep_index; ++index) {
    if (tensor.expert->index < experts_on(tensor.expert->count, ep, index).end)
      layout.ep_index = index;
  }
  return layout;
}

}  // namespace weft
