#pragma once

#include "weft/objective/objective.h"

namespace weft {

enum class PairLoss { sigmoid, hinge, ipo };

struct PreferenceOptions {
  PairLoss loss = PairLoss::sigmoid;
  double beta = 0.1;
};

/// Direct preference optimization, as TRL defines it: the mean over all pairs of their losses.
class PreferenceLoss final : public Objective {
 public:
  /// reference: [examples, 2] on the host, what `pair_sums` gave for the reference model's
  /// log-probabilities.
  PreferenceLoss(Decoder& decoder, const PassOptions& pass, const PreferenceOptions& options,
                 Tensor reference, int64_t pairs);

  void evaluate(const Batch& batch, std::span<const int64_t> examples) override;
  void differentiate(const Batch& batch, std::span<const int64_t> examples, bool is_last) override;
  Score total() const override;

 private:
  /// The tensors are [pairs, 2], chosen and rejected, but for the losses.
  struct Judged {
    Tensor counts;  ///< of targets
    Tensor log_probs;
    Tensor log_ratios;
    Tensor losses;
    Tensor slopes;  ///< of the losses, by the log-probabilities
  };

  Judged judge(const Batch& batch, std::span<const int64_t> examples,
               const TokenScores& scores) const;
  Tensor per_pair(const Tensor& sums) const;
  void add(const Batch& batch, const Judged& pairs, const TokenScores& scores);

  Decoder& decoder_;
  PassOptions pass_;
  PreferenceOptions options_;
  Tensor reference_;
  double pairs_;
  Tensor sums_;
};

/// Sums a value of each target over each side of the batch's pairs: [pairs, 2], float32. It is a
/// collective along sp.
Tensor pair_sums(const Batch& batch, const Tensor& values, const Mesh& mesh);

}  // namespace weft
