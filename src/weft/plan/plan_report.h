#pragma once

#include "weft/base/json.h"
#include "weft/plan/advice.h"

namespace weft {

/// Everything that `weft plan` reports.
struct PlanReport {
  Workload work;  ///< on the plan's mesh
  int64_t limit;
  std::string owner_of_limit;  ///< such as "this host's "
  Plan plan;
  std::vector<Plan> ranking;     ///< all meshes, if only a device count is given
  std::vector<Remedy> remedies;  ///< if the plan does not fit
  int64_t checkpoint_bytes;
  int64_t model_bytes;

  /// The retained checkpoints plus one being written. Counts only the latter if all are retained.
  int64_t checkpoints_at_once() const;
  /// The step time if the device always ran at its peak FLOP/s. Empty for an unknown device.
  std::optional<double> least_seconds() const;
  /// The flags that make `weft train` follow the plan.
  std::string flags() const;

  std::string to_text() const;
  Json to_json() const;
};

}  // namespace weft
