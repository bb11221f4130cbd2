#include "weft/reward/reward_summary.h"

#include <cmath>

#include <fmt/format.h>

namespace weft {

RewardSummary::RewardSummary(int64_t samples_per_prompt) {
  for (int64_t k = 1; k < samples_per_prompt; k *= 2) pass_rates_.push_back({k});
  if (samples_per_prompt > 1) pass_rates_.push_back({samples_per_prompt});
}

void RewardSummary::add(std::span<const std::optional<double>> rewards) {
  double total = 0;
  double count = 0;
  double passed = 0;
  for (const std::optional<double>& reward : rewards) {
    if (!reward) {
      ++unscored_;
      continue;
    }
    if (!offset_) offset_ = reward;
    if (reward != 0 && reward != 1) pass_rates_.clear();
    total += *reward - *offset_;
    passed += *reward;
    ++count;
  }
  if (count == 0) return;
  ++prompts_;
  t_ += total;
  n_ += count;
  tt_ += total * total;
  tn_ += total * count;
  nn_ += count * count;
  // The unbiased estimator of Chen et al. (2021): 1 - C(failed, k) / C(count, k).
  for (PassRate& rate : pass_rates_) {
    if (count < rate.k) break;
    double all_fail = 1;
    for (int64_t drawn = 0; drawn < rate.k; ++drawn)
      all_fail *= std::max(0.0, count - passed - drawn) / (count - drawn);
    rate.sum += 1 - all_fail;
    ++rate.prompts;
  }
}

double RewardSummary::mean() const { return offset_ ? (*offset_ * n_ + t_) / n_ : NAN; }

double RewardSummary::standard_error() const {
  if (prompts_ < 2) return NAN;
  const double average = t_ / n_;
  const double squares = std::max(0.0, tt_ - 2 * average * tn_ + average * average * nn_);
  return std::sqrt(squares * prompts_ / (prompts_ - 1)) / n_;
}

Json RewardSummary::pass_rates() const {
  Json rates = Json::object();
  for (const PassRate& rate : pass_rates_) {
    if (rate.prompts > 0) rates[fmt::format("pass@{}", rate.k)] = rate.sum / rate.prompts;
  }
  return rates;
}

}  // namespace weft
