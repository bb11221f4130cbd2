#pragma once

#include "weft/base/json.h"
#include "weft/plan/advice.h"

namespace weft {

/// All that `weft plan` tells.
struct PlanReport {
  Workload work;  ///< on the plan's mesh
  int64_t limit;
  std::string owner_of_limit;  ///< such as "this host's "
  Plan plan;
  std::vector<Plan> ranking;     ///< of all meshes, where the devices are only counted
  std::vector<Remedy> remedies;  ///< where the plan does not fit
  int64_t checkpoint_bytes;
  int64_t model_bytes;

  /// The checkpoints that are kept and one that is being written; or just that if all are kept.
  int64_t checkpoints_at_once() const;
  /// Of an update, if a card of a known kind always ran at its peak.
  std::optional<double> least_seconds() const;
  /// Those that make `weft train` follow the plan.
  std::string flags() const;

  std::string to_text() const;
  Json to_json() const;
};

}  // namespace weft
