#include "weft/train/utilization.h"

#include <ranges>

namespace weft {
namespace {

/// After a step of this many seconds, the time to measure the peak again is negligible.
constexpr double long_step = 2;

}  // namespace

Utilization::Utilization(Decoder& decoder, const Backend& backend)
    : decoder_(decoder), backend_(backend), own_peak_(peak()) {
  const Architecture& model = decoder.architecture();
  const WeightTable& table = decoder.table();
  // A frozen weight saves one of the three matmuls.
  const auto flops_at = [&](size_t place) {
    double elements = 0;
    for (const StoredTensor& part : table.specs[place]) elements += part.elements();
    return elements * (decoder.weight(place).is_frozen() ? 4 : 6);
  };
  const auto flops_in = [&](const LinearTotals& linears) {
    double flops = 0;
    for (const size_t place : linears.weights) flops += flops_at(place);
    return flops;
  };
  for (int64_t layer = 0; layer < model.layers(); ++layer) {
    for (size_t index = 0; index < model.blocks[layer].size(); ++index) {
      const Sublayer* sublayer = model.blocks[layer][index].sublayer.get();
      const BranchWeights& weights = table.blocks[layer][index];
      per_token_ += flops_in(weights.dense) + sublayer->active_share() * flops_in(weights.experts);
      ++uses_[sublayer];
    }
  }
  per_target_ = flops_at(table.head);
}

double Utilization::flops_of(const ExampleView& example) const {
  const auto length = static_cast<double>(example.ids.size());
  double flops = per_token_ * length + per_target_ * example.targets();
  // The backward pass costs twice as much as the forward pass.
  for (const auto& [sublayer, uses] : uses_)
    flops += 3 * uses * sublayer->sequence_flops(length, 1);
  return flops;
}

double Utilization::of_step(const Examples& examples, const RankShare& share,
                            const PrefixSharing& sharing, double seconds, double peak_of_others) {
  double flops = 0;
  for (const Rows& rows : share.of_all_ranks | std::views::join) {
    const std::vector<ExampleView> sides = all_sides(views_of(examples, rows));
    const std::vector<SharedPrefix> prefixes = sharing.find(sides);
    for (size_t index = 0; index < sides.size(); ++index) {
      const auto& [ids, labels, none] = sides[index];
      const int64_t shared = prefixes[index].tokens;
      flops += flops_of(sides[index]) - flops_of({ids.first(shared), labels.first(shared)});
    }
  }
  // A shared machine may have been slow during the first measurement.
  if (seconds > long_step && backend_.has_varying_peak()) own_peak_ = std::max(own_peak_, peak());
  return flops / seconds / (own_peak_ + peak_of_others);
}

}  // namespace weft
