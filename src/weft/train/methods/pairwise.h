#pragma once

#include "weft/objective/preference.h"
#include "weft/train/method.h"

namespace weft::methods {

/// What the methods on preference pairs have in common.
class PairwiseMethod : public Method {
 public:
  using Method::Method;

  LearningRates default_learning_rates() const override { return {.full = 1e-6, .lora = 1e-5}; }

  // As in TRL. Dropout noise would be mistaken for a preference.
  bool uses_lora_dropout() const override { return false; }

 protected:
  double beta() const { return settings().beta.value_or(0.1); }

  void refuse_sft_settings() const;

  /// The start-up summary's line on the loss.
  void summarize_loss(const std::string& description) const;
};

}  // namespace weft::methods
