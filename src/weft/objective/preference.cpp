#include "weft/objective/preference.h"

#include <ATen/ops/tensor.h>

#include "weft/kernels/autograd.h"
#include "weft/kernels/tracing.h"
#include "weft/objective/per_token.h"

namespace weft {
namespace {

/// Indices into the sums. Rewards and log-probabilities take two: chosen, then rejected.
enum Sum : uint8_t {
  of_losses,
  of_wins,
  of_rewards,
  of_log_probs = 4,
  of_correct = 6,
  of_targets,
  of_chosen_tokens,
  of_nll,
  sum_count
};

}  // namespace

Tensor pair_sums(const Batch& batch, const Tensor& values, const Mesh& mesh) {
  return segment_sums(batch, values, mesh).view({std::ssize(batch.lengths) / 2, 2});
}

PreferenceLoss::PreferenceLoss(Decoder& decoder, const PassOptions& pass, PreferenceOptions options,
                               int64_t pairs)
    : decoder_(decoder),
      pass_(pass),
      options_(std::move(options)),
      pairs_(pairs),
      sums_(zero_accumulators(decoder.device(), sum_count)) {}

PreferenceLoss::ScoredPairs PreferenceLoss::score_pairs(const Batch& batch,
                                                        std::span<const int64_t> examples,
                                                        const TokenScores& scores) const {
  const Mesh& mesh = decoder_.mesh();
  ScoredPairs pairs{scores.log_probs.new_ones(scores.log_probs.sizes())};
  if (options_.answer_start) {
    const Tensor starts = values_for(examples, decoder_.device(), options_.answer_start);
    pairs.in_answers.mul_(
        target_positions(batch).ge(at_targets(batch, starts.repeat_interleave(2))));
  }
  pairs.counts = pair_sums(batch, pairs.in_answers, mesh);
  pairs.log_probs =
      pair_sums(batch, scores.log_probs.mul(pairs.in_answers), mesh).to(sums_.scalar_type());
  pairs.log_ratios = pairs.log_probs;
  if (const Tensor& reference = options_.reference; reference.defined()) {
    const Tensor rows = at::tensor(at::IntArrayRef(examples.data(), examples.size()), at::kLong);
    // A batch with a static shape is padded with pairs that have no targets.
    const Tensor known = reference.new_zeros(pairs.counts.sizes());
    known.narrow(0, 0, rows.size(0)).copy_(reference.index_select(0, rows));
    pairs.log_ratios = pairs.log_probs.sub(upload(known, decoder_.device()));
  }
  pairs.losses = options_.loss({pairs.log_ratios, pairs.counts.clamp_min(1)})
                     .masked_fill(pairs.counts.sum(1).eq(0), 0);
  return pairs;
}

Tensor PreferenceLoss::slopes_of(const ScoredPairs& pairs) const {
  const auto losses = [&](const Tensors& log_ratios) {
    return Tensors{options_.loss({log_ratios.front(), pairs.counts.clamp_min(1)})};
  };
  return gradients_of(losses, {pairs.log_ratios}, {pairs.losses.new_ones(pairs.losses.sizes())})
      .front();
}

Tensor PreferenceLoss::nll_scale() const {
  return number_on(decoder_.device(), options_.nll_scale, at::kFloat);
}

Tensor PreferenceLoss::per_pair(const Tensor& sums) const {
  return sums.div(number_on(decoder_.device(), pairs_, sums.scalar_type()));
}

void PreferenceLoss::add(const Batch& batch, const ScoredPairs& pairs, const TokenScores& scores) {
  const Mesh& mesh = decoder_.mesh();
  // A target's loss minus its cross-entropy is its example's load-balancing loss.
  const Tensor balance =
      pair_sums(batch, scores.losses.add(scores.log_probs).mul(pairs.in_answers), mesh)
          .div(pairs.counts.clamp_min(1));
  if (options_.nll_scale != 0)
    sums_[of_nll].sub_(pair_sums(batch, scores.log_probs, mesh).select(1, 0).sum());
  sums_[of_losses].add_(pairs.losses.sum().add(balance.sum(), 0.5));
  const auto reported = [&](const Tensor& sums) {
    return options_.averages_metrics ? sums.div(pairs.counts.clamp_min(1)) : sums;
  };
  sums_[of_wins].add_(PairScores::chosen_less_rejected(reported(pairs.log_ratios)).gt(0).sum());
  sums_.narrow(0, of_rewards, 2).add_(reported(pairs.log_ratios).sum(0), options_.beta);
  sums_.narrow(0, of_log_probs, 2).add_(reported(pairs.log_probs).sum(0));
  sums_[of_chosen_tokens].add_(pairs.log_probs.sum(0)[0]);
  sums_[of_correct].add_(
      pair_sums(batch, scores.correct.mul(pairs.in_answers), mesh).select(1, 0).sum());
  sums_[of_targets].add_(pairs.counts.select(1, 0).sum());
}

void PreferenceLoss::evaluate(const Batch& batch, std::span<const int64_t> examples) {
  const TokenScores scores = forward_pass(decoder_, batch, pass_);
  add(batch, score_pairs(batch, examples, scores), scores);
}

void PreferenceLoss::differentiate(const Batch& batch, std::span<const int64_t> examples,
                                   bool is_last) {
  ScoredPairs pairs;
  const Weigh weigh = [&](const std::function<TokenScores()>& score) {
    pairs = score_pairs(batch, examples, score());
    const auto of_each_target = [&](const Tensor& of_sides) {
      return at_targets(batch, per_pair(of_sides).to(at::kFloat).flatten()).mul(pairs.in_answers);
    };
    // A target's loss is its log-probability, negated.
    TokenWeights weights{of_each_target(slopes_of(pairs).neg()),
                         of_each_target(pairs.counts.clamp_min(1).mul(2).reciprocal())};
    if (options_.nll_scale != 0) {
      const Tensor is_chosen = batch.target_segments.flatten().remainder(2).eq(0);
      weights.of_losses = weights.of_losses.add(is_chosen.to(at::kFloat).mul(nll_scale()));
    }
    return weights;
  };
  const TokenScores scores = forward_backward_pass(decoder_, batch, weigh, pass_, is_last);
  add(batch, pairs, scores);
}

Score PreferenceLoss::total(const Tensor& of_all_ranks) const {
  // The ranks along tp and sp have all scored the same pairs.
  const Tensor sums = decoder_.mesh().along(of_all_ranks, data_axes).sum(0);
  const Tensor means = per_pair(sums);
  return {.loss = options_.nll_scale == 0 ? means[of_losses]
                                          : means[of_losses].add(sums[of_nll].mul(nll_scale())),
          .cross_entropy = sums[of_chosen_tokens].neg().div(sums[of_targets]),
          .accuracy = sums[of_correct].div(sums[of_targets]),
          .extra = {{"rewards/chosen", means[of_rewards]},
                    {"rewards/rejected", means[of_rewards + 1]},
                    {"rewards/accuracies", means[of_wins]},
                    {"rewards/margins", means[of_rewards].sub(means[of_rewards + 1])},
                    {"logps/chosen", means[of_log_probs]},
                    {"logps/rejected", means[of_log_probs + 1]}}};
}

}  // namespace weft
