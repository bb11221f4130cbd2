#pragma once

#include "weft/objective/objective.h"
#include "weft/objective/per_token.h"

namespace weft {

struct RatedOptions {
  double beta;
  double kl;  ///< the reference point that an answer's log-ratio is compared with
  double good_weight;
  double bad_weight;
  std::function<bool(int64_t example)> is_good;
  TokenTable reference;  ///< its log-probabilities
  int64_t good;          ///< the number of such examples, over all ranks
  int64_t bad;
};

/// KTO's loss: the mean over answers that are each rated good or bad, with TRL's metrics.
class RatedAnswersLoss final : public Objective {
 public:
  RatedAnswersLoss(Decoder& decoder, const PassOptions& pass, RatedOptions options);

  void evaluate(const Batch& batch, std::span<const int64_t> examples) override;
  void differentiate(const Batch& batch, std::span<const int64_t> examples, bool is_last) override;
  Tensor sums() const override { return sums_; }
  Score total(const Tensor& of_all_ranks) const override;

 private:
  /// [examples] each.
  struct Answers {
    Tensor is_good;
    Tensor counts;  ///< of targets
    Tensor log_ratios;
    Tensor losses;
    Tensor slopes;  ///< d loss / d log-probability
  };

  Answers score_answers(const Batch& batch, std::span<const int64_t> examples,
                        const TokenScores& scores) const;
  void add(const Batch& batch, const Answers& answers, const TokenScores& scores);

  Decoder& decoder_;
  PassOptions pass_;
  RatedOptions options_;
  Tensor sums_;
};

}  // namespace weft
