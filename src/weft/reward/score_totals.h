#pragma once

#include "weft/reward/reward_functions.h"
#include "weft/reward/reward_summary.h"

namespace weft {

struct TaskScores {
  Json metrics = Json::object();
  Json samples = Json::array();  ///< the first few prompts, each with an answer, for people to read
};

/// Adds up the lengths and tool calls of samples.
class CompletionTotals {
 public:
  void add(const Completion& sample);
  int64_t samples() const { return samples_; }
  /// By TRL's names.
  Json metrics() const;
  double mean_entropy() const { return entropy_ / tokens_; }

 private:
  int64_t samples_ = 0;
  double tokens_ = 0;
  double clipped_ = 0;
  double entropy_ = 0;
  bool has_tools_ = false;
  double calls_ = 0;
  double failures_ = 0;
};

/// Adds up the scores of an evaluation.
class ScoreTotals {
 public:
  ScoreTotals(const RewardFunctions& functions, int64_t samples);

  void add(const Completed& completed, std::span<const Rewards> rewards);
  TaskScores finish() &&;

 private:
  const RewardFunctions& functions_;
  RewardSummary total_;
  RewardSummary passes_all_;
  std::vector<RewardSummary> each_;
  CompletionTotals completions_;
  Json shown_ = Json::array();
};

/// A sample's "prompt", "completion" and "reference", for people to read.
Json readable_sample(const Prompt& prompt, const Completion& sample);

/// Such as "reward 0.420 ± 0.035  pass@4 0.610". Empty if the metrics have no reward.
std::string describe_reward(const Json& metrics);

}  // namespace weft
