#pragma once

#include "weft/completion/completer.h"
#include "weft/job/job.h"

namespace weft {

/// A sequence classifier with one output, as an entry of `reward_funcs`. Rank 0 holds all of it.
class RewardModel {
 public:
  /// Fetches the weights, which are loaded at the first use. `policy` is what wrote the samples.
  RewardModel(const std::string& spec, const Job& job, const Backend& backend,
              const ModelText& policy);

  /// For each sample of each prompt, in order. Nothing for one that the model cannot read whole.
  std::vector<std::optional<double>> score(std::span<const Completed> batch);

 private:
  /// As `objective: reward` encodes a pair's side. Empty if that fails.
  std::vector<TokenId> encode(const Prompt& prompt, const Completion& completion) const;

  const Job& job_;
  const Backend& backend_;
  const ModelText& policy_;
  ModelInput model_;
  ModelFiles files_;
  std::unique_ptr<Decoder> decoder_;
};

}  // namespace weft
