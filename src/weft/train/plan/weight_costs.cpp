// This follows mesh/redistribute.cpp, with sizes in place of tensors.

#include "weft/train/plan/weight_costs.h"

#include <numeric>

#include "weft/train/inputs.h"
#include "weft/train/keeping.h"
#include "weft/train/optimizer_choice.h"
#include "weft/train/sharding.h"

namespace weft {
namespace {

double volume(const Box& box) {
  double elements = 1;
  for (const Range range : box) elements *= static_cast<double>(range.size());
  return elements;
}

double used_and_stored(const Layout& layout, const Place& place) {
  const Box stored = layout.stored(place);
  double elements = 0;
  for (Box box : layout.used(place)) {
    for (size_t dim = 0; dim < box.size(); ++dim) box[dim] = box[dim].overlap(stored[dim]);
    elements += volume(box);
  }
  return elements;
}

/// The elements that a gather brings along each axis: what the rank would hold more if that axis,
/// like the nearer ones, cut nothing.
Traffic gathered_elements(Layout layout, const Place& place) {
  Traffic elements{};
  double held = used_and_stored(layout, place);
  for (const Axis axis : {Axis::sp, Axis::fsdp, Axis::dp, Axis::tp}) {
    if (place.shape.size(axis) == 1) continue;
    for (Axes& split : layout.splits) std::erase(split, axis);
    elements.along(axis) = std::max(0.0, used_and_stored(layout, place) - held);
    held += elements.along(axis);
  }
  return elements;
}

Traffic replicated_elements(const Layout& layout, const Place& place) {
  Traffic elements{};
  double left = volume(layout.stored(place));
  for (const Axis axis : layout.replicating_axes()) {
    elements.along(axis) = left - left / place.shape.size(axis);
    left -= elements.along(axis);
  }
  return elements;
}

/// Adds up the costs, a weight at a time.
class WeightCounter {
 public:
  WeightCounter(const Workload& work, WeightCosts& costs)
      : work_(work),
        costs_(costs),
        keeping_(keeping_of(work.settings, work.model, work.command)),
        storage_(Sharding(work.settings, work.model).storage()),
        place_{work.mesh} {}

  /// A tied weight is in two groups, and `is_new` in one.
  void add(const WeightSpec& spec, GroupCosts& group, bool is_new) {
    const DType kept = keeping_.type_of(spec);
    const bool trains = keeping_.updates_any(spec);
    const DType used = type_in_use(spec.front(), kept, trains, compute_type(work_.settings));
    const double travelling = bytes_per_value(used == at::kFloat ? kept : used);
    const bool is_copied = used == at::kBFloat16 && keeping_.needs_bfloat16_copy(spec);
    Bundle bundle{.dim = spec.front().cut && kept != at::kByte ? spec.front().cut->dim : 0};
    for (const StoredTensor& tensor : spec) {
      Layout& layout =
          bundle.parts.emplace_back(layout_of(tensor, storage_, work_.model, work_.mesh));
      if (kept == at::kByte) layout.usage.reset();  // Blocks of NF4 are gathered whole.
      const Traffic gathered = gathered_elements(layout, place_);
      const Traffic replicated = replicated_elements(layout, place_);
      group.gather.add(gathered, travelling);
      group.stored += bytes_per_value(kept) * volume(layout.stored(place_));
      if (is_new) add_state(tensor, layout, kept, trains);
      if (is_new && is_copied) costs_.bfloat16_copies += 2 * volume(layout.stored(place_));
      if (!trains) continue;
      group.reduce.add(gathered, 4);
      group.reducing += 4 * gathered.total();
      group.settling += 4 * replicated.total();
      if (is_new) costs_.per_update.add(replicated, 4 + travelling);
    }
    const double elements = volume(whole_box(bundle.used_shape(place_)));
    const bool in_place = bundle.is_used_as_stored(place_);
    group.trains |= trains;
    if (!in_place) group.arriving += travelling * elements;
    if (!in_place || used != kept) group.at_hand += bytes_per_value(used) * elements;
    if (!in_place || (used != kept && !is_copied))
      group.at_hand_beside_copies += bytes_per_value(used) * elements;
    if (!in_place && trains) group.accumulators += 4 * elements;
  }

 private:
  void add_state(const StoredTensor& tensor, const Layout& layout, DType type, bool has_gradient) {
    const double stored = volume(layout.stored(place_));
    costs_.weights += bytes_per_value(type) * stored;
    if (has_gradient) costs_.gradients += 4 * stored;
    if (!keeping_.updates(tensor)) return;
    const StateBytes state = state_bytes(optimizer_options(work_.settings).kind, tensor, type);
    const double owned = volume(layout.owned(place_));
    const double moments = state.per_element * owned;
    costs_.most_updated = std::max(costs_.most_updated, owned);
    costs_.moments += moments;
    costs_.optimizer += moments + state.on_every_rank;
  }

  const Workload& work_;
  WeightCosts& costs_;
  Keeping keeping_;
  Storage storage_;
  Place place_;
};

}  // namespace

double Traffic::total() const { return std::reduce(begin(), end()); }

void Traffic::add(const Traffic& other, double times) {
  for (const Axis axis : all_axes) along(axis) += times * other.along(axis);
}

WeightCosts::WeightCosts(const Workload& work, const WeightTable& table) {
  WeightCounter counter(work, *this);
  for (const size_t place : table.embedding_group) counter.add(table.specs[place], embedding, true);
  for (const WeightGroup& group : table.block_groups) {
    GroupCosts& block = blocks.emplace_back();
    for (const size_t place : group) counter.add(table.specs[place], block, true);
  }
  for (const size_t place : table.head_group) {
    counter.add(table.specs[place], head, place != table.token_embedding);
  }
}

}  // namespace weft
