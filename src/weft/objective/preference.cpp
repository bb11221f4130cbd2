#include "weft/objective/preference.h"

#include <ATen/ops/softplus.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>

#include "weft/kernels/tracing.h"

namespace weft {
namespace {

/// The places of the sums. Those of both sides have the rejected ones' after the chosen ones'.
enum Sum : uint8_t {
  of_losses,
  of_wins,
  of_rewards,
  of_log_probs = 4,
  of_correct = 6,
  of_targets,
  sum_count
};

Tensor chosen_less_rejected(const Tensor& sides) {
  return sides.select(1, 0).sub(sides.select(1, 1));
}

}  // namespace

Tensor pair_sums(const Batch& batch, const Tensor& values, const Mesh& mesh) {
  const int64_t sides = std::ssize(batch.lengths);
  const DType type = sum_type(values.device());
  const Tensor own =
      values.new_zeros({sides}, type)
          .index_add_(0, batch.target_segments(), batch.where_targets(values).to(type));
  return mesh.sum(own.to(at::kFloat), Axis::sp)().view({sides / 2, 2});
}

PreferenceLoss::PreferenceLoss(Decoder& decoder, const PassOptions& pass,
                               const PreferenceOptions& options, Tensor reference, int64_t pairs)
    : decoder_(decoder),
      pass_(pass),
      options_(options),
      reference_(std::move(reference)),
      pairs_(pairs),
      sums_(zero_accumulators(decoder.device(), sum_count)) {}

PreferenceLoss::Judged PreferenceLoss::judge(const Batch& batch, std::span<const int64_t> examples,
                                             const TokenScores& scores) const {
  const Mesh& mesh = decoder_.mesh();
  Judged pairs{pair_sums(batch, scores.log_probs.new_ones(scores.log_probs.sizes()), mesh),
               pair_sums(batch, scores.log_probs, mesh).to(sums_.scalar_type())};
  const Tensor rows = at::tensor(at::IntArrayRef(examples.data(), examples.size()), at::kLong);
  // A batch of a fixed shape has further pairs, with no targets.
  const Tensor known = reference_.new_zeros(pairs.counts.sizes());
  known.narrow(0, 0, rows.size(0)).copy_(reference_.index_select(0, rows));
  pairs.log_ratios = pairs.log_probs.sub(upload(known, decoder_.device()));
  const double beta = options_.beta;
  const Tensor divisors =
      options_.loss == PairLoss::ipo ? pairs.counts : pairs.counts.new_ones({1, 2});
  const Tensor lead = chosen_less_rejected(pairs.log_ratios.div(divisors));
  Tensor slope;
  switch (options_.loss) {
    case PairLoss::sigmoid:
      pairs.losses = at::softplus(lead.mul(-beta));
      slope = lead.mul(-beta).sigmoid().mul(-beta);
      break;
    case PairLoss::hinge:
      pairs.losses = lead.mul(-beta).add(1).relu();
      slope = pairs.losses.sign().mul(-beta);
      break;
    case PairLoss::ipo:
      pairs.losses = lead.sub(0.5 / beta).square();
      slope = lead.sub(0.5 / beta).mul(2);
      break;
  }
  pairs.losses = pairs.losses.masked_fill(pairs.counts.sum(1).eq(0), 0);
  pairs.slopes = at::stack({slope, slope.neg()}, 1).div(divisors);
  return pairs;
}

Tensor PreferenceLoss::per_pair(const Tensor& sums) const {
  return sums.div(number_on(decoder_.device(), pairs_, sums.scalar_type()));
}

void PreferenceLoss::add(const Batch& batch, const Judged& pairs, const TokenScores& scores) {
  const Mesh& mesh = decoder_.mesh();
  // What the targets' losses have beside the cross-entropy is their example's balance loss.
  const Tensor balance =
      pair_sums(batch, scores.losses.add(scores.log_probs), mesh).div(pairs.counts.clamp_min(1));
  sums_[of_losses].add_(pairs.losses.sum().add(balance.sum(), 0.5));
  sums_[of_wins].add_(chosen_less_rejected(pairs.log_ratios).gt(0).sum());
  sums_.narrow(0, of_rewards, 2).add_(pairs.log_ratios.sum(0), options_.beta);
  sums_.narrow(0, of_log_probs, 2).add_(pairs.log_probs.sum(0));
  sums_[of_correct].add_(pair_sums(batch, scores.correct, mesh).select(1, 0).sum());
  sums_[of_targets].add_(pairs.counts.select(1, 0).sum());
}

void PreferenceLoss::evaluate(const Batch& batch, std::span<const int64_t> examples) {
  const TokenScores scores = forward_pass(decoder_, batch, pass_);
  add(batch, judge(batch, examples, scores), scores);
}

void PreferenceLoss::differentiate(const Batch& batch, std::span<const int64_t> examples,
                                   bool is_last) {
  Judged pairs;
  const Weigh weigh = [&](const std::function<TokenScores()>& score) {
    pairs = judge(batch, examples, score());
    const auto of_each_target = [&](const Tensor& of_sides) {
      return per_pair(of_sides).to(at::kFloat).flatten().index_select(0, batch.target_segments());
    };
    // A target's loss is its log-probability, negated.
    return TokenWeights{of_each_target(pairs.slopes.neg()),
                        of_each_target(pairs.counts.mul(2).reciprocal())};
  };
  const TokenScores scores = forward_backward_pass(decoder_, batch, weigh, pass_, is_last);
  add(batch, pairs, scores);
}

Score PreferenceLoss::total() const {
  // The ranks along tp and sp have all judged the same pairs.
  const Tensor sums = decoder_.mesh().stack(sums_, data_axes).sum(0);
  const Tensor means = per_pair(sums);
  return {.loss = means[of_losses],
          .cross_entropy = sums[of_log_probs].neg().div(sums[of_targets]),
          .accuracy = sums[of_correct].div(sums[of_targets]),
          .further = {{"rewards/chosen", means[of_rewards]},
                      {"rewards/rejected", means[of_rewards + 1]},
                      {"rewards/accuracies", means[of_wins]},
                      {"rewards/margins", means[of_rewards].sub(means[of_rewards + 1])},
                      {"logps/chosen", means[of_log_probs]},
                      {"logps/rejected", means[of_log_probs + 1]}}};
}

}  // namespace weft
