#pragma once

#include "weft/completion/completer.h"
#include "weft/job/user_code.h"
#include "weft/reward/built_in.h"
#include "weft/reward/reward_model.h"

namespace weft {

/// One sample's reward from each function; nothing where a function gave None.
using Rewards = std::vector<std::optional<double>>;

/// The entries of `reward_funcs`: built-ins, Python functions and reward models.
class RewardFunctions {
 public:
  /// Imports the Python functions. Throws an InputError if one cannot be found.
  RewardFunctions(const Job& job, const ModelText& text, const Backend& backend);

  /// Distinct, for the metrics.
  const Names& names() const { return names_; }
  /// The name of a function that needs each row's `reference`, if there is one.
  std::optional<std::string> needs_reference() const;

  /// For each sample of each prompt, in order. Nothing if a stop signal interrupts it.
  std::optional<std::vector<Rewards>> score(std::span<const Completed> batch) const;

  /// The weighted sum of the rewards that there are; nothing if there are none.
  std::optional<double> total(const Rewards& rewards) const;

 private:
  Json python_arguments(std::span<const Completed> batch) const;

  Names names_;
  Numbers weights_;
  /// A Python function has neither.
  struct Entry {
    std::optional<BuiltInReward> built_in;
    std::unique_ptr<RewardModel> model;
  };

  std::vector<Entry> entries_;
  bool has_tokenizer_;
  bool has_python_ = false;
};

}  // namespace weft
