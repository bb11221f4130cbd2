#include "weft/plan/weight_kinds.h"

#include "weft/job/sharding.h"
#include "weft/job/weight_storage.h"
#include "weft/model/weight_format.h"

namespace weft {
namespace {

/// All that a weight's costs depend on, as one list of numbers.
Shape cost_key(const WeightSpec& spec, const WeightKinds::Kind& kind, const SplitsByName& storage) {
  Shape key{static_cast<int64_t>(kind.kept),
            kind.format != nullptr ? kind.format->block_bytes() : 0};
  const auto add_all = [&](const auto& values) {
    key.push_back(std::ssize(values));
    for (const auto value : values) key.push_back(static_cast<int64_t>(value));
  };
  add_all(kind.updates);
  for (const StoredTensor& part : spec) {
    const TpSplit split = part.split.value_or(TpSplit{-1});
    key.insert(key.end(),
               {static_cast<int64_t>(part.role), part.is_embedding_or_head ? 1 : 0, split.dim,
                split.groups, std::ssize(split.sections), part.expert ? part.expert->count : 0});
    add_all(part.shape);
    for (const auto& [units, unit_size, group, is_replicated] : split.sections)
      key.insert(key.end(), {units, unit_size, group, is_replicated ? 1 : 0});
    const auto ruled = storage.find(part.name);
    for (const Axes& axes : ruled != storage.end() ? ruled->second : built_in_splits(part))
      add_all(axes);
  }
  return key;
}

}  // namespace

WeightKinds::WeightKinds(const Workload& work)
    : table(work.model), storage(Sharding(work.settings, work.model).storage()) {
  WeightStorage weight_storage = weight_storage_of(work.settings, work.model, work.command);
  if (!work.has_quantized_weights()) weight_storage.formats_in_files.clear();
  std::map<Shape, size_t> known;
  const auto count = [&](size_t place, Counts& counts) {
    const WeightSpec& spec = table.specs[place];
    Kind kind{place, weight_storage.type_of(spec), weight_storage.format_of(spec),
              weight_storage.needs_bfloat16_copy(spec)};
    for (const StoredTensor& part : spec) kind.updates.push_back(weight_storage.updates(part));
    const auto [entry, is_new] = known.emplace(cost_key(spec, kind, storage), kinds.size());
    if (is_new) kinds.push_back(std::move(kind));
    ++counts[entry->second];
  };
  for (const size_t place : table.embedding_group) count(place, embedding);
  for (const WeightGroup& group : table.block_groups) {
    Counts& block = blocks.emplace_back();
    for (const size_t place : group) count(place, block);
  }
  for (const size_t place : table.head_group)
    count(place, std::ranges::count(table.embedding_group, place) > 0 ? tied : head);
}

}  // namespace weft
