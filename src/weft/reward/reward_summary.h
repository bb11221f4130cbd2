#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weft/base/json.h"

namespace weft {

/// Statistics of one reward over prompts, in constant memory.
class RewardSummary {
 public:
  explicit RewardSummary(int64_t samples_per_prompt);

  /// The rewards of one prompt's samples. Those that are missing are left out, and counted.
  void add(std::span<const std::optional<double>> rewards);

  /// Over all samples; NaN if there are none.
  double mean() const;
  /// Of the mean. Samples of one prompt are not independent, so it counts prompts. NaN for one.
  double standard_error() const;
  int64_t unscored() const { return unscored_; }

  /// "pass@k" for powers of two and for all samples: the chance that one of k samples of a prompt
  /// gets 1. Empty for a single sample, or unless all rewards are 0 or 1.
  Json pass_rates() const;

 private:
  struct PassRate {
    int64_t k;
    double sum = 0;
    int64_t prompts = 0;
  };

  /// Rewards are summed as differences from the first, so that large ones lose no precision.
  std::optional<double> offset_;
  int64_t prompts_ = 0;
  int64_t unscored_ = 0;
  // Sums over prompts, of a prompt's total t and count n.
  double t_ = 0;
  double n_ = 0;
  double tt_ = 0;
  double tn_ = 0;
  double nn_ = 0;
  std::vector<PassRate> pass_rates_;
};

}  // namespace weft
