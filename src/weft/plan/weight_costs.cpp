// This follows mesh/redistribute.cpp, with sizes in place of tensors.

#include "weft/plan/weight_costs.h"

#include <numeric>
#include <ranges>

#include "weft/backend/backend.h"
#include "weft/job/model_input.h"
#include "weft/job/optimizer_choice.h"
#include "weft/job/weight_storage.h"

namespace weft {
namespace {

double volume(const Box& box) {
  double elements = 1;
  for (const Range range : box) elements *= static_cast<double>(range.size());
  return elements;
}

double used_and_stored(const Layout& layout, const MeshCoordinate& place) {
  double elements = 0;
  for (const Box& box : layout.used(place)) elements += volume(overlap(box, layout.stored(place)));
  return elements;
}

/// The elements that a gather receives along each axis: how many more the rank would hold if
/// neither that axis nor the ones before it sharded the weight.
Traffic gathered_elements(Layout layout, const MeshCoordinate& place) {
  Traffic elements{};
  double held = used_and_stored(layout, place);
  for (const Axis axis : {Axis::sp, Axis::ep, Axis::fsdp, Axis::dp, Axis::tp}) {
    if (place.shape.size(axis) == 1) continue;
    for (Axes& split : layout.splits) std::erase(split, axis);
    elements.along(axis) = std::max(0.0, used_and_stored(layout, place) - held);
    held += elements.along(axis);
  }
  return elements;
}

Traffic replicated_elements(const Layout& layout, const MeshCoordinate& place) {
  Traffic elements{};
  double left = volume(layout.stored(place));
  for (const Axis axis : layout.replicating_axes()) {
    elements.along(axis) = left - left / place.shape.size(axis);
    left -= elements.along(axis);
  }
  return elements;
}

/// What one weight adds to its group's costs and to the rank's totals.
struct KindCosts {
  GroupCosts group;
  double gradients = 0;
  double moments = 0;
  double other_state = 0;
  double bfloat16_copy = 0;
  double most_updated = 0;
  double optimizer_scratch = 0;
  double optimizer_flops = 0;  ///< if all ranks shared it
  Traffic in_optimizer{};
  double share = 1;  ///< of the weights of this kind, which rank 0 has any part of
};

KindCosts costs_of(const WeightKinds::Kind& kind, const WeightKinds& all, const Workload& work) {
  const WeightSpec& spec = all.table.specs[kind.place];
  const MeshCoordinate place{work.mesh};
  const DType kept = kind.kept;
  const bool trains = std::ranges::count(kind.updates, true) > 0;
  const DType used = type_in_use(spec.front(), kept, trains, compute_type(work.settings));
  const auto bytes_per_value = [&](DType type) {
    return kind.format != nullptr ? kind.format->bytes_per_value()
                                  : static_cast<double>(c10::elementSize(type));
  };
  const double travelling = bytes_per_value(used == at::kFloat ? kept : used);
  const double gradient_bytes = work.settings.reduce_dtype == "bfloat16" ? 2 : 4;
  // NCCL's flat buffers hold a rank's own shard too.
  const auto in_buffer = [&](const Traffic& arriving, double own) {
    return arriving.total() + (work.device.is_gpu && arriving.total() > 0 ? own : 0);
  };
  const bool is_copied = used == at::kBFloat16 && kind.needs_bfloat16_copy;
  KindCosts costs;
  GroupCosts& group = costs.group;
  if (const std::optional<ExpertNumber> expert = spec.front().expert) {
    costs.share =
        static_cast<double>(experts_on(expert->count, work.mesh.size(Axis::ep), 0).size()) /
        expert->count;
  }
  FusedLayout fused_layout{
      .dim = spec.front().split && kind.format == nullptr ? spec.front().split->dim : 0};
  for (size_t part = 0; part < spec.size(); ++part) {
    Layout& layout = fused_layout.parts.emplace_back(layout_of(spec[part], all.storage, work.mesh));
    if (layout.ep_index) layout.ep_index = 0;
    if (kind.format != nullptr) layout.usage.reset();  // Quantized blocks are gathered whole.
    const Traffic gathered = gathered_elements(layout, place);
    const Traffic replicated = replicated_elements(layout, place);
    const double stored = volume(layout.stored(place));
    group.gather.add(gathered, travelling);
    group.stored += bytes_per_value(kept) * stored;
    if (is_copied) costs.bfloat16_copy += 2 * stored;
    if (!trains) continue;
    const double owned = volume(layout.owned(place));
    group.reduce.add(gathered, gradient_bytes);
    group.reducing += gradient_bytes * in_buffer(gathered, stored);
    group.settling += gradient_bytes * in_buffer(replicated, owned);
    costs.gradients += 4 * stored;
    group.replicas.add(replicated, gradient_bytes + travelling);
    if (!kind.updates[part]) continue;
    const StateBytes state = state_bytes(optimizer_options(work.settings).kind, spec[part], kept);
    costs.most_updated = std::max(costs.most_updated, owned);
    costs.moments += state.per_element * owned;
    costs.other_state += state.on_every_rank + state.per_row * layout.owned(place).front().size();
    if (state.scratch_values == 0) continue;
    const double value_bytes = c10::elementSize(compute_type(work.settings));
    costs.optimizer_scratch = std::max(costs.optimizer_scratch, value_bytes * state.scratch_values);
    // Muon's shards go to one rank and back. Five iterations take three matmuls each.
    const double side = std::ranges::min(spec[part].shape);
    costs.optimizer_flops +=
        10 * side * (2 * spec[part].elements() + side * side) / work.mesh.ranks();
    for (const Axis axis :
         work.mesh.in_use({all_axes.begin(), all_axes.end()}) | std::views::take(1))
      costs.in_optimizer.along(axis) += 2 * value_bytes * owned * (1 - 1.0 / work.mesh.ranks());
  }
  const double elements = volume(whole_box(fused_layout.used_shape(place)));
  const bool in_place = fused_layout.is_used_as_stored(place);
  group.trains = trains;
  if (!in_place) group.arriving = travelling * elements;
  if (work.device.is_gpu && group.gather.total() > 0) group.flat_buffer = group.arriving;
  if (work.kernels_convert_weights() && kept != at::kHalf) {
    group.gathered = group.gathered_beside_copies = group.arriving;
  } else if (!in_place || used != kept) {
    group.gathered = bytes_per_value(used) * elements;
    if (!in_place || !is_copied) group.gathered_beside_copies = group.gathered;
  }
  if (!in_place && trains) group.accumulators = 4 * elements;
  return costs;
}

}  // namespace

double Traffic::total() const { return std::reduce(begin(), end()); }

void Traffic::add(const Traffic& other, double times) {
  for (const Axis axis : all_axes) along(axis) += times * other.along(axis);
}

void GroupCosts::add(const GroupCosts& other, double times) {
  for (const auto field : group_byte_fields) this->*field += times * other.*field;
  gather.add(other.gather, times);
  reduce.add(other.reduce, times);
  replicas.add(other.replicas, times);
  trains |= other.trains;
}

WeightCosts::WeightCosts(const Workload& work, const WeightKinds& kinds) {
  std::vector<KindCosts> by_kind;
  by_kind.reserve(kinds.kinds.size());
  for (const WeightKinds::Kind& kind : kinds.kinds) by_kind.push_back(costs_of(kind, kinds, work));
  const auto add = [&](const WeightKinds::Counts& counts, GroupCosts& group) {
    for (const auto& [kind, on_all_ranks] : counts) {
      const KindCosts& one = by_kind[kind];
      const double count = one.share * on_all_ranks;
      group.add(one.group, count);
      weights += count * one.group.stored;
      gradients += count * one.gradients;
      moments += count * one.moments;
      optimizer += count * (one.moments + one.other_state);
      bfloat16_copies += count * one.bfloat16_copy;
      most_updated = std::max(most_updated, one.most_updated);
      optimizer_scratch = std::max(optimizer_scratch, one.optimizer_scratch);
      optimizer_flops += on_all_ranks * one.optimizer_flops;
      in_optimizer.add(one.in_optimizer, count);
      per_step.add(one.group.replicas, count);
    }
  };
  add(kinds.embedding, embedding);
  for (const WeightKinds::Counts& block : kinds.blocks) add(block, blocks.emplace_back());
  add(kinds.head, head);
  for (const auto& [kind, count] : kinds.tied) head.add(by_kind[kind].group, count);
}

}  // namespace weft
