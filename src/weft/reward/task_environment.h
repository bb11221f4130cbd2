#pragma once

#include "weft/reward/score_totals.h"

namespace weft {

/// What training needs of a sample.
struct Sample {
  std::vector<TokenId> ids;
  std::vector<float> log_probs;
  std::vector<uint8_t> tool_mask;  ///< as in `Completion`
  bool is_cut;
  double reward;  ///< NaN if it has none
};

/// The samples of a step, with each prompt's together.
struct Rollouts {
  std::vector<Sample> samples;
  Json metrics = Json::object();
  Json lines = Json::array();  ///< for completions.jsonl; on rank 0 only

  /// Without the lines.
  Json to_json() const;
  static Rollouts from_json(const Json& stored);
};

/// Generates for a job's prompts and scores the answers. Only rank 0 has one.
///
/// The static functions are collective, and take a null `task` on the other ranks. They return
/// nothing if a signal stops rank 0. If a user's function fails, every rank throws a UserCodeError.
class TaskEnvironment {
 public:
  /// Loads the reward functions, and checks that the job's rows suit them.
  TaskEnvironment(const Job& job, const ModelInput& model, const Backend& backend);

  /// On the evaluation prompts. The other ranks' scores are empty.
  static std::optional<TaskScores> evaluate(const TaskEnvironment* task, Decoder& decoder);

  /// Samples for some examples: after a prompt, or in the place of a last answer. They have rewards
  /// in GRPO. Each `step` has its own random numbers.
  static std::optional<Rollouts> roll_out(const TaskEnvironment* task, Decoder& decoder,
                                          const Examples& examples, const Indices& chosen,
                                          int64_t step);

 private:
  /// `work` returns what every rank gets, or null if it was stopped.
  Json generate(Decoder& decoder, const GenerationSettings& settings, const RandomKey& key,
                const std::function<Json(Completer&)>& work) const;
  std::optional<TaskScores> score(Completer& completer) const;
  Prompt prompt_of(const Examples& examples, int64_t index) const;
  Rollouts collect(std::span<const Completed> batch, std::span<const Rewards> rewards) const;

  const Job& job_;
  const ModelInput& model_;
  RewardFunctions functions_;
};

/// The tokens of an example that come before a sample.
inline std::span<const TokenId> prompt_tokens(const ExampleView& example) {
  return example.targets() == 0 ? example.ids : example.ids.first(example.answer_start());
}

}  // namespace weft
