#pragma once

#include "weft/objective/objective.h"

namespace weft {

/// [pairs] each.
struct PairLoss {
  Tensor losses;
  Tensor slopes;  ///< d loss / d margin
};

struct PreferenceOptions {
  /// A pair's margin is the chosen answer's log-probability minus the rejected one's, each relative
  /// to the reference model's.
  std::function<PairLoss(const Tensor& margins)> loss;
  double beta;                   ///< scales the rewards in the metrics
  bool averages_margin = false;  ///< mean over each answer's tokens, instead of the sum
  bool averages_metrics = false;
  /// [examples, 2] on the host: `pair_sums` of the reference model's log-probabilities. Undefined
  /// for a loss without a reference.
  Tensor reference;
};

/// The mean loss over all pairs, with TRL's metrics.
class PreferenceLoss final : public Objective {
 public:
  PreferenceLoss(Decoder& decoder, const PassOptions& pass, PreferenceOptions options,
                 int64_t pairs);

  void evaluate(const Batch& batch, std::span<const int64_t> examples) override;
  void differentiate(const Batch& batch, std::span<const int64_t> examples, bool is_last) override;
  Score total() const override;

 private:
  /// The tensors are [pairs, 2], chosen and rejected, except the losses.
  struct ScoredPairs {
    Tensor counts;  ///< of targets
    Tensor log_probs;
    Tensor log_ratios;
    Tensor losses;
    Tensor slopes;  ///< d loss / d log-probability
  };

  ScoredPairs score_pairs(const Batch& batch, std::span<const int64_t> examples,
                          const TokenScores& scores) const;
  Tensor per_pair(const Tensor& sums) const;
  void add(const Batch& batch, const ScoredPairs& pairs, const TokenScores& scores);

  Decoder& decoder_;
  PassOptions pass_;
  PreferenceOptions options_;
  double pairs_;
  Tensor sums_;
};

/// Sums per-target values over each side of the batch's pairs: [pairs, 2], float32. Collective
/// along sp.
Tensor pair_sums(const Batch& batch, const Tensor& values, const Mesh& mesh);

}  // namespace weft
