#include "weft/objective/policy_gradient.h"

#include <numeric>

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include "weft/kernels/tracing.h"

namespace weft {
namespace {

enum PolicySum : uint8_t {
  of_policy_losses,
  of_kl,
  of_clipped_low,
  of_clipped_high,
  of_differences,
  of_computed_targets,
  policy_sum_count
};

}  // namespace

PolicyGradientLoss::PolicyGradientLoss(Decoder& decoder, const PassOptions& pass,
                                       const PolicyOptions& options, PolicySamples& samples)
    : decoder_(decoder),
      pass_(pass),
      options_(options),
      samples_(samples),
      is_on_policy_(!samples.has_old_policy),
      sums_(zero_accumulators(decoder.device(), policy_sum_count)),
      largest_difference_(zero_accumulators(decoder.device(), 1, at::kFloat)) {}

Tensor PolicyGradientLoss::of_targets(const Batch& batch, std::span<const int64_t> examples,
                                      const std::vector<float>& of_samples) const {
  return at_targets(batch, values_for(examples, decoder_.device(),
                                      [&](int64_t example) { return of_samples[example]; }));
}

// Each sample's load-balancing loss counts alike.
Tensor PolicyGradientLoss::balance_weights(const Batch& batch,
                                           std::span<const int64_t> examples) const {
  return of_targets(batch, examples, samples_.targets)
      .mul(std::ssize(samples_.targets))
      .reciprocal();
}

PolicyGradientLoss::Terms PolicyGradientLoss::terms(const Batch& batch,
                                                    std::span<const int64_t> examples,
                                                    const Tensor& log_probs) const {
  const Tensor advantages = of_targets(batch, examples, samples_.advantages);
  const Tensor log_ratios = is_on_policy_
                                ? log_probs.new_zeros(log_probs.sizes())
                                : log_probs.sub(samples_.of_old_policy.get(batch, examples));
  // A sequence's ratio has a slope of ratio / n along each of its n tokens, and counts n times.
  const Tensor ratios = options_.has_sequence_ratios
                            ? at_targets(batch, segment_sums(batch, log_ratios, decoder_.mesh()))
                                  .div(of_targets(batch, examples, samples_.targets))
                                  .exp()
                            : log_ratios.exp();
  Terms terms{.kl = log_probs.new_zeros(log_probs.sizes()),
              .is_clipped_low = ratios.lt(options_.lowest_ratio).logical_and(advantages.lt(0)),
              .is_clipped_high = ratios.gt(options_.highest_ratio).logical_and(advantages.gt(0))};
  if (options_.is_cispo) {
    terms.slopes = ratios.clamp_max(options_.highest_ratio).mul(advantages).neg();
    terms.losses = terms.slopes.mul(log_probs);
  } else {
    const Tensor plain = ratios.mul(advantages).neg();
    terms.losses = plain.maximum(
        ratios.clamp(options_.lowest_ratio, options_.highest_ratio).mul(advantages).neg());
    terms.slopes = plain.masked_fill(terms.is_clipped_low.logical_or(terms.is_clipped_high), 0);
  }
  if (options_.beta == 0) return terms;
  // Schulman's k3 estimator.
  const Tensor gap = samples_.of_reference.get(batch, examples).sub(log_probs);
  terms.kl = gap.expm1().sub(gap);
  if (options_.corrects_kl) terms.kl.mul_(log_ratios.exp());
  terms.losses = terms.losses.add(terms.kl, options_.beta);
  terms.slopes = terms.slopes.sub(options_.corrects_kl ? gap.mul(log_ratios.exp()) : gap.expm1(),
                                  options_.beta);
  return terms;
}

void PolicyGradientLoss::add(const Batch& batch, std::span<const int64_t> examples,
                             const TokenScores& scores) {
  const Terms own = terms(batch, examples, scores.log_probs);
  // A target's loss minus its cross-entropy is its example's load-balancing loss.
  Tensor losses = own.losses.mul(of_targets(batch, examples, samples_.token_weights));
  if (pass_.load_balancing_weight != 0)
    losses.add_(scores.losses.add(scores.log_probs).mul(balance_weights(batch, examples)));
  const Tensor ones = losses.new_ones(losses.sizes());
  const Tensor shares =
      options_.has_sequence_ratios ? ones.div(of_targets(batch, examples, samples_.targets)) : ones;
  const Tensor differences = scores.log_probs.sub(samples_.of_sampler.get(batch, examples)).abs();
  sums_.add_(at::stack({losses, own.kl, shares.mul(own.is_clipped_low),
                        shares.mul(own.is_clipped_high), differences, ones})
                 .sum(1, /*keepdim=*/false, sums_.scalar_type()));
  largest_difference_ = at::cat({largest_difference_, differences}).amax(0, /*keepdim=*/true);
  if (is_on_policy_) samples_.of_old_policy.set(batch, examples, scores.log_probs);
}

void PolicyGradientLoss::evaluate(const Batch& batch, std::span<const int64_t> examples) {
  add(batch, examples, forward_pass(decoder_, batch, pass_));
}

void PolicyGradientLoss::differentiate(const Batch& batch, std::span<const int64_t> examples,
                                       bool is_last) {
  const Weigh weigh = [&](const std::function<TokenScores()>& score) {
    const Tensor weights = of_targets(batch, examples, samples_.token_weights);
    // With a ratio of 1 and no penalty, the slopes are known without a pass over the head.
    const bool needs_scores = !is_on_policy_ || options_.beta != 0;
    const Tensor log_probs = needs_scores ? score().log_probs : weights.new_zeros(weights.sizes());
    return TokenWeights{terms(batch, examples, log_probs).slopes.mul(weights).neg(),
                        balance_weights(batch, examples)};
  };
  add(batch, examples, forward_backward_pass(decoder_, batch, weigh, pass_, is_last));
}

Score PolicyGradientLoss::total(const Tensor& of_all_ranks) const {
  const Mesh& mesh = decoder_.mesh();
  const Tensor sums = mesh.along(of_all_ranks, token_axes).sum(0);
  const double targets =
      std::max(1.0, std::reduce(samples_.targets.begin(), samples_.targets.end(), 0.0));
  const Tensor clipped = sums.div(options_.has_sequence_ratios ? samples_.targets.size() : targets);
  Score score{.loss = sums[of_policy_losses]};
  if (options_.beta != 0) score.extra.emplace_back("kl", sums[of_kl].div(targets));
  if (options_.is_cispo) {
    score.extra.emplace_back("cispo_clip_ratio", clipped[of_clipped_high]);
  } else {
    score.extra.insert(
        score.extra.end(),
        {{"clip_ratio/low_mean", clipped[of_clipped_low]},
         {"clip_ratio/high_mean", clipped[of_clipped_high]},
         {"clip_ratio/region_mean", clipped[of_clipped_low].add(clipped[of_clipped_high])}});
  }
  if (!is_on_policy_) return score;
  samples_.of_old_policy.gather(mesh);
  samples_.has_old_policy = true;
  score.extra.insert(score.extra.end(),
                     {{"sampling/sampling_logp_difference/mean",
                       sums[of_differences].div(sums[of_computed_targets].clamp_min(1))},
                      {"sampling/sampling_logp_difference/max",
                       mesh.stack(largest_difference_, token_axes).max()}});
  return score;
}

}  // namespace weft
