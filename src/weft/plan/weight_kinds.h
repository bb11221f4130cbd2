#pragma once

#include "weft/model/sharing.h"
#include "weft/model/weight_format.h"
#include "weft/model/weight_table.h"
#include "weft/plan/workload.h"

namespace weft {

/// A workload's weights, grouped into kinds that cost the same on any mesh. An MoE model has tens
/// of thousands of weights but about ten kinds, so the planner computes each kind's cost once.
struct WeightKinds {
  explicit WeightKinds(const Workload& work);

  struct Kind {
    size_t place;  ///< the table index of the first weight of this kind
    DType kept;
    const WeightFormat* format;  ///< null unless it is quantized
    bool needs_bfloat16_copy;
    std::vector<bool> updates;  ///< for each part
  };
  /// How many weights of each kind a group has, by the kind's index.
  using Counts = std::map<size_t, int64_t>;

  WeightTable table;
  SplitsByName storage;
  std::vector<Kind> kinds;
  Counts embedding;
  std::vector<Counts> blocks;
  Counts head;
  Counts tied;  ///< the embedding's weights that the head uses too
};

}  // namespace weft
