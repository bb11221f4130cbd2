#pragma once

#include "weft/objective/objective.h"
#include "weft/objective/per_token.h"

namespace weft {

struct PolicyOptions {
  bool is_cispo;
  bool has_sequence_ratios;  ///< as in GSPO
  double lowest_ratio;
  double highest_ratio;
  double beta;  ///< the weight of the KL penalty
  bool corrects_kl;
};

/// A batch of samples, of which those with nothing to learn need not be computed.
struct PolicySamples {
  // For each sample.
  std::vector<float> advantages;
  std::vector<float> token_weights;  ///< the share of the loss that each of its targets has
  std::vector<float> targets;

  // Log-probabilities.
  TokenTable of_sampler;
  TokenTable of_reference;   ///< only with a KL penalty
  TokenTable of_old_policy;  ///< the trainer's, with the weights that sampled
  bool has_old_policy = false;
};

/// GRPO's clipped policy-gradient loss, with TRL's metrics. The first step on some samples fills in
/// `of_old_policy` for the later ones.
class PolicyGradientLoss final : public Objective {
 public:
  PolicyGradientLoss(Decoder& decoder, const PassOptions& pass, const PolicyOptions& options,
                     PolicySamples& samples);

  void evaluate(const Batch& batch, std::span<const int64_t> examples) override;
  void differentiate(const Batch& batch, std::span<const int64_t> examples, bool is_last) override;
  Tensor sums() const override { return sums_; }
  Score total(const Tensor& of_all_ranks) const override;

 private:
  /// [targets] each.
  struct Terms {
    Tensor losses;
    Tensor slopes;  ///< d loss / d log-probability
    Tensor kl;
    Tensor is_clipped_low;
    Tensor is_clipped_high;
  };

  Tensor of_targets(const Batch& batch, std::span<const int64_t> examples,
                    const std::vector<float>& of_samples) const;
  Tensor balance_weights(const Batch& batch, std::span<const int64_t> examples) const;
  Terms terms(const Batch& batch, std::span<const int64_t> examples, const Tensor& log_probs) const;
  void add(const Batch& batch, std::span<const int64_t> examples, const TokenScores& scores);

  Decoder& decoder_;
  PassOptions pass_;
  PolicyOptions options_;
  PolicySamples& samples_;
  bool is_on_policy_;
  Tensor sums_;
  Tensor largest_difference_;  ///< from the sampler's log-probabilities
};

}  // namespace weft
