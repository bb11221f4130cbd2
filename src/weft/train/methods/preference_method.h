#pragma once

#include "weft/objective/preference.h"
#include "weft/train/method.h"

namespace weft::methods {

/// What the methods that tune a language model on preferences have in common.
class PreferenceMethod : public Method {
 public:
  using Method::Method;

  LearningRates default_learning_rates() const override { return {.full = 1e-6, .lora = 1e-5}; }

  void recall(const RunState& run, Settings& settings) override;
  void check_weights() const override;

  /// Leaves out what depends on a reference that the method lacks.
  Json scores(const Evaluation& evaluation) const override;

 protected:
  virtual bool compares_with_reference() const { return false; }

  /// In training the reference defaults to the model's starting weights.
  bool has_reference() const {
    return job().command == Command::train || !settings().ref_model.empty();
  }

  /// `summarize_loss` for a method that compares with a reference.
  void summarize_with_reference(const std::string& description) const;

 private:
  std::optional<std::string> recalled_checksum_;
};

/// The number of targets in the chosen sides of a step's pairs, or in those sides whole.
int64_t chosen_targets(const Examples& examples, const RankShare& share, bool with_prompts);

}  // namespace weft::methods
