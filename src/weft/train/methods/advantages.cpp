#include "weft/train/methods/advantages.h"

#include "weft/reward/moments.h"

namespace weft {
namespace {

std::vector<double> rewards_of(std::span<const Sample> samples) {
  std::vector<double> rewards;
  std::ranges::transform(samples, std::back_inserter(rewards), &Sample::reward);
  return rewards;
}

}  // namespace

Advantages::Advantages(std::span<const Sample> samples, int64_t group_size,
                       const GrpoSettings& settings) {
  constexpr double least_deviation = 1e-4;
  const std::vector<double> rewards = rewards_of(samples);
  const Moments batch(rewards);
  double in_equal_groups = 0;
  for (size_t first = 0; first < rewards.size(); first += group_size) {
    const std::span own = std::span(rewards).subspan(first, group_size);
    const Moments group(own);
    const double deviation = settings.scale_rewards == "batch" ? batch.deviation : group.deviation;
    const double scale = settings.scale_rewards == "none" ? 1 : deviation + least_deviation;
    for (const double reward : own)
      values.push_back(static_cast<float>(std::isnan(reward) ? 0 : (reward - group.mean) / scale));
    if (group.deviation == 0) in_equal_groups += group_size;
  }
  metrics = {{"reward", batch.mean},
             {"reward_std", batch.deviation},
             {"frac_reward_zero_std", in_equal_groups / rewards.size()}};
  if (batch.count < std::ssize(rewards))
    metrics["rewards/unscored"] = std::ssize(rewards) - batch.count;
}

std::string why_nothing_is_learnt(std::span<const Sample> samples, int64_t group_size,
                                  const GrpoSettings& settings) {
  const Moments rewards(rewards_of(samples));
  if (rewards.count == 0)
    return "the reward functions gave None for every sample.\nCheck them, and the columns that "
           "they read.";
  if (std::ranges::all_of(samples, &Sample::is_cut)) {
    return fmt::format(
        "every sample is cut at the token limit{}.\nRaise --max_new_tokens, or first teach the "
        "model to answer with SFT.",
        settings.mask_truncated_completions ? ", and so masked"
                                            : ", and a prompt's samples get equal rewards");
  }
  bool are_copies = true;
  for (size_t index = 0; index < samples.size(); ++index)
    are_copies &= samples[index].ids == samples[index / group_size * group_size].ids;
  if (are_copies)
    return "all samples of a prompt are the same text.\nRaise --temperature, unless the task is "
           "solved.";
  return fmt::format(
      "{}.\nUnless the task is solved, add a reward for partial success or for the format, take "
      "easier prompts, or start with SFT. --log_completions shows the samples.",
      rewards.deviation == 0 ? fmt::format("every sample got the reward {:g}", rewards.mean)
                             : "all samples of a prompt got the same reward");
}

}  // namespace weft
