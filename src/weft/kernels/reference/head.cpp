#include <limits>

#include <ATen/ops/arange.h>
#include <c10/core/GradMode.h>

#include "weft/kernels/options.h"
#include "weft/kernels/reference/reference_kernels.h"

namespace weft {
namespace {

/// The output head on one chunk of tokens.
class HeadChunk {
 public:
  HeadChunk(const HeadInput& head, const Tensor& hidden, const Tensor& weight,
            const Tensor& targets)
      : head_(head), vocab_rows_(weight.size(0)), ignored_(targets.eq(no_target)) {
    const Tensor own = soft_capped(as_float32(hidden).mm(weight.t()), head.soft_cap);
    // An empty vocabulary shard gets one dummy logit with probability 0.
    logits_ = vocab_rows_ > 0
                  ? own
                  : own.new_full({own.size(0), 1}, std::numeric_limits<float>::lowest());
    const Tensor word = targets.sub(head.first_vocab_row);
    const Tensor elsewhere = word.lt(0).logical_or(word.ge(vocab_rows_));
    // A mask rather than an index, so that XLA can shard the logits along the vocabulary.
    not_target_ = at::arange(logits_.size(1), word.options()).ne(word.unsqueeze(1));

    const Tensor largest = logits_.amax(1);
    summary_ = {
        .largest = largest,
        .sum = logits_.sub(largest.unsqueeze(1)).exp().sum(1),
        .target = logits_.masked_fill(not_target_, 0).sum(1).masked_fill(elsewhere, 0),
        .target_leads = as_float32(logits_.argmax(1).eq(word)).masked_fill(elsewhere, 0),
        .total = is_smoothed() ? own.sum(1) : largest.new_zeros(largest.sizes()),
    };
    if (head.join) summary_ = head.join(summary_);
  }

  void write(const TokenScores& scores, int64_t begin) const {
    const auto put = [&](const Tensor& all, const Tensor& values) {
      all.narrow(0, begin, values.size(0)).copy_(values.masked_fill(ignored_, 0));
    };
    const auto [smoothing, z_loss] = head_.terms;
    const Tensor log_probs = summary_.target.sub(summary_.largest).sub(summary_.sum.log());
    const Tensor losses = log_probs.mul(smoothing - 1).add(log_sum_exp().square(), z_loss);
    if (is_smoothed()) {
      losses.add_(log_sum_exp(), smoothing).sub_(summary_.total, smoothing_per_class(head_));
    }
    put(scores.log_probs, log_probs);
    put(scores.correct, summary_.target_leads);
    put(scores.losses, losses);
  }

  /// The gradient of the logits before the soft cap.
  Tensor logits_gradient(const Tensor& token_weights) const {
    const auto [smoothing, z_loss] = head_.terms;
    const Tensor weights = token_weights.masked_fill(ignored_, 0).unsqueeze(1);
    const Tensor probabilities =
        logits_.sub(summary_.largest.unsqueeze(1)).exp().div(summary_.sum.unsqueeze(1));
    const Tensor gradient = probabilities.mul(log_sum_exp().mul(2 * z_loss).add(1).unsqueeze(1))
                                .sub(smoothing_per_class(head_))
                                .add(as_float32(not_target_.logical_not()), smoothing - 1)
                                .mul(weights);
    return soft_capped_backward(gradient.narrow(1, 0, vocab_rows_),
                                logits_.narrow(1, 0, vocab_rows_), head_.soft_cap);
  }

 private:
  bool is_smoothed() const { return head_.terms.label_smoothing != 0; }
  Tensor log_sum_exp() const { return summary_.largest.add(summary_.sum.log()); }

  const HeadInput& head_;
  int64_t vocab_rows_;
  Tensor ignored_;
  Tensor logits_;
  Tensor not_target_;
  LogitSummary summary_;
};

}  // namespace

TokenScores ReferenceKernels::score_targets(const HeadInput& head) const {
  const c10::NoGradGuard no_grad;
  check_options(head);
  const TokenScores scores = unset_scores(head);
  const Tensor weight = as_float32(head.weight);
  for (int64_t begin = 0; begin < head.targets.size(0); begin += head.chunk) {
    const auto part = [&](const Tensor& x) { return x.slice(0, begin, begin + head.chunk); };
    HeadChunk(head, part(head.hidden), weight, part(head.targets)).write(scores, begin);
  }
  return scores;
}

HeadGradient ReferenceKernels::cross_entropy(const HeadInput& head, const Tensor& token_weights,
                                             const Tensor& weight_gradient) const {
  const c10::NoGradGuard no_grad;
  check_options(head);
  const HeadGradient result{unset_scores(head), head.hidden.new_empty(head.hidden.sizes())};
  const Tensor weight = as_float32(head.weight);
  for (int64_t begin = 0; begin < head.targets.size(0); begin += head.chunk) {
    const auto part = [&](const Tensor& x) { return x.slice(0, begin, begin + head.chunk); };
    const HeadChunk chunk(head, part(head.hidden), weight, part(head.targets));
    chunk.write(result.scores, begin);
    const Tensor gradient = chunk.logits_gradient(part(token_weights));
    part(result.hidden).copy_(gradient.mm(weight));
    if (weight_gradient.defined()) {
      weight_gradient.addmm_(gradient.t(), as_float32(part(head.hidden)));
    }
  }
  return result;
}

}  // namespace weft
