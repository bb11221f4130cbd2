#pragma once

#include "weft/objective/objective.h"

namespace weft {

/// [pairs, 2] each: of the chosen and the rejected answer.
struct PairScores {
  /// The chosen answer's log-ratio minus the rejected one's.
  Tensor margins() const { return chosen_less_rejected(log_ratios); }
  /// The same with each log-ratio divided by its answer's length.
  Tensor mean_margins() const { return chosen_less_rejected(log_ratios.div(counts)); }

  static Tensor chosen_less_rejected(const Tensor& sides) {
    return sides.select(1, 0).sub(sides.select(1, 1));
  }

  Tensor log_ratios;  ///< the log-probability, less the reference model's if there is one
  Tensor counts;      ///< of tokens
};

struct PreferenceOptions {
  /// Gives [pairs], in operations that autograd can differentiate.
  std::function<Tensor(const PairScores&)> loss;
  double beta;                    ///< scales the rewards in the metrics
  bool averages_metrics = false;  ///< over each answer's tokens, instead of the sum
  /// Multiplies the summed cross-entropy of the chosen sides' targets, which is added to the loss.
  double nll_scale = 0;
  /// If prompts have targets too: where an example's answers start.
  std::function<float(int64_t example)> answer_start;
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
  Tensor sums() const override { return sums_; }
  Score total(const Tensor& of_all_ranks) const override;

 private:
  /// The tensors are [pairs, 2], chosen and rejected, unless they say otherwise.
  struct ScoredPairs {
    Tensor in_answers;  ///< [targets]: 1 or 0
    Tensor counts;      ///< of the answers' targets
    Tensor log_probs;
    Tensor log_ratios;
    Tensor losses;  ///< [pairs]
  };

  ScoredPairs score_pairs(const Batch& batch, std::span<const int64_t> examples,
                          const TokenScores& scores) const;
  /// d loss / d log-probability.
  Tensor slopes_of(const ScoredPairs& pairs) const;
  Tensor nll_scale() const;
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
