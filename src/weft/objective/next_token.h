#pragma once

#include "weft/objective/objective.h"

namespace weft {

/// The mean loss over all target tokens.
class NextTokenLoss final : public Objective {
 public:
  NextTokenLoss(Decoder& decoder, const PassOptions& options, int64_t targets);

  void evaluate(const Batch& batch, std::span<const int64_t> examples) override;
  void differentiate(const Batch& batch, std::span<const int64_t> examples, bool is_last) override;
  Tensor sums() const override { return sums_; }
  Score total(const Tensor& of_all_ranks) const override;

 private:
  void add(const TokenScores& scores);

  Decoder& decoder_;
  PassOptions options_;
  double targets_;
  Tensor sums_;
};

}  // namespace weft
