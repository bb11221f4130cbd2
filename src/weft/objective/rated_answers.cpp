#include "weft/objective/rated_answers.h"

#include <ATen/ops/stack.h>

#include "weft/kernels/tracing.h"

namespace weft {
namespace {

enum RatedSum : uint8_t {
  of_rated_losses,
  of_good_ratios,
  of_bad_ratios,
  of_good_log_probs,
  of_bad_log_probs,
  rated_sum_count
};

}  // namespace

RatedAnswersLoss::RatedAnswersLoss(Decoder& decoder, const PassOptions& pass, RatedOptions options)
    : decoder_(decoder),
      pass_(pass),
      options_(std::move(options)),
      sums_(zero_accumulators(decoder.device(), rated_sum_count)) {}

RatedAnswersLoss::Answers RatedAnswersLoss::score_answers(const Batch& batch,
                                                          std::span<const int64_t> examples,
                                                          const TokenScores& scores) const {
  const Mesh& mesh = decoder_.mesh();
  const Tensor& log_probs = scores.log_probs;
  Answers answers{
      values_for(examples, decoder_.device(), options_.is_good),
      segment_sums(batch, log_probs.new_ones(log_probs.sizes()), mesh),
      segment_sums(batch, log_probs.sub(options_.reference.get(batch, examples)), mesh)};
  const Tensor weights =
      answers.is_good.mul(options_.good_weight - options_.bad_weight).add(options_.bad_weight);
  const Tensor scales = answers.is_good.mul(-2).add(1).mul(options_.beta);
  const Tensor shortfall = answers.log_ratios.sub(options_.kl).mul(scales);
  answers.losses = shortfall.sigmoid().mul(weights);
  answers.slopes = answers.losses.mul(shortfall.neg().sigmoid()).mul(scales);
  return answers;
}

void RatedAnswersLoss::add(const Batch& batch, const Answers& answers, const TokenScores& scores) {
  const Mesh& mesh = decoder_.mesh();
  // A target's loss minus its cross-entropy is its example's load-balancing loss.
  const Tensor balance =
      segment_sums(batch, scores.losses.add(scores.log_probs), mesh).div(answers.counts);
  const Tensor log_probs = segment_sums(batch, scores.log_probs, mesh);
  const Tensor& is_good = answers.is_good;
  const Tensor is_bad = is_good.neg().add(1);
  sums_.add_(
      at::stack({answers.losses.add(balance), answers.log_ratios.mul(is_good),
                 answers.log_ratios.mul(is_bad), log_probs.mul(is_good), log_probs.mul(is_bad)})
          .sum(1, /*keepdim=*/false, sums_.scalar_type()));
}

void RatedAnswersLoss::evaluate(const Batch& batch, std::span<const int64_t> examples) {
  const TokenScores scores = forward_pass(decoder_, batch, pass_);
  add(batch, score_answers(batch, examples, scores), scores);
}

void RatedAnswersLoss::differentiate(const Batch& batch, std::span<const int64_t> examples,
                                     bool is_last) {
  Answers answers;
  const Weigh weigh = [&](const std::function<TokenScores()>& score) {
    answers = score_answers(batch, examples, score());
    const int64_t all = options_.good + options_.bad;
    return TokenWeights{at_targets(batch, answers.slopes.div(-all)),
                        at_targets(batch, answers.counts.mul(all).reciprocal())};
  };
  const TokenScores scores = forward_backward_pass(decoder_, batch, weigh, pass_, is_last);
  add(batch, answers, scores);
}

Score RatedAnswersLoss::total(const Tensor& of_all_ranks) const {
  // The ranks along tp and sp have all scored the same answers.
  const Tensor sums = decoder_.mesh().along(of_all_ranks, data_axes).sum(0);
  const int64_t good = options_.good;
  const int64_t bad = options_.bad;
  const Tensor of_good = sums[of_good_ratios].mul(options_.beta).div(good);
  const Tensor of_bad = sums[of_bad_ratios].mul(options_.beta).div(bad);
  Score score{.loss = sums[of_rated_losses].div(good + bad),
              .extra = {{"kl", sums.new_full({}, options_.kl)}}};
  if (good > 0) {
    score.extra.emplace_back("rewards/chosen", of_good);
    score.extra.emplace_back("logps/chosen", sums[of_good_log_probs].div(good));
  }
  if (bad > 0) {
    score.extra.emplace_back("rewards/rejected", of_bad);
    score.extra.emplace_back("logps/rejected", sums[of_bad_log_probs].div(bad));
  }
  if (good > 0 && bad > 0) score.extra.emplace_back("rewards/margins", of_good.sub(of_bad));
  return score;
}

}  // namespace weft
