#include "weft/base/profile.h"
#include "weft/kernels/cuda/cuda_kernels.h"
#include "weft/kernels/cuda/launcher.h"
#include "weft/kernels/cuda/matmul.h"
#include "weft/kernels/options.h"

namespace weft {
namespace {

/// A weight that is not in the compute dtype is converted this many vocab rows at a time.
constexpr int64_t rows_to_convert = 8192;

/// Each token's logit for its target, rounded to the compute dtype. It is subtracted from the
/// token's logits before they are rounded, which keeps their differences precise even where all are
/// large: near -100 in GPT-2, and 1000 in Pythia.
Tensor logit_offsets(const HeadInput& head, const Tensor& hidden, const Tensor& targets) {
  const int64_t vocab_rows = head.weight.size(0);
  Tensor offsets = hidden.new_zeros(targets.sizes(), at::kFloat);
  if (vocab_rows > 0) {
    const Tensor own = targets.sub(head.first_vocab_row);
    const Tensor rows = own.clamp(0, vocab_rows - 1);
    offsets = as_float32(head.weight.index_select(0, rows)).mul_(hidden).sum(1);
    offsets.masked_fill_(own.ne(rows), 0);
  }
  if (head.sum_over_ranks) offsets = head.sum_over_ranks(offsets);
  return as_float32(offsets.to(hidden.scalar_type()));
}

/// The output head on one chunk of tokens. Its logits are in the compute dtype, with rows padded to
/// a multiple of the vector width, which cuBLAS's fastest kernels need too.
class ChunkOnGpu {
 public:
  ChunkOnGpu(Gpu& gpu, const HeadInput& head, Range tokens)
      : gpu_(gpu),
        head_(head),
        tokens_(tokens),
        vocab_rows_(head.weight.size(0)),
        hidden_(rows_of(head.hidden, tokens)) {
    const DType type = hidden_.scalar_type();
    if (type != at::kFloat) offsets_ = logit_offsets(head, hidden_, rows_of(head.targets, tokens));
    logits_ = hidden_.new_empty({tokens.size(), round_up(vocab_rows_, fused::most_lanes)});
    if (offsets_.defined()) {
      Launcher launch(gpu_, type);
      start(launch,
            fused::SubtractOffsets{launch.unaligned<const float>(offsets_, tokens.size()),
                                   logits_.size(1), launch.writes(logits_, logits_.numel())});
    }
    for_each_panel([&](Range vocab_rows, const Tensor& weight) {
      multiply_on(gpu_, hidden_, weight.t(), columns_of(logits_, vocab_rows),
                  offsets_.defined() ? Result::adds : Result::replaces);
    });
    const Tensors parts = logits_.new_empty({5, tokens.size()}, at::kFloat).unbind();
    summary_ = {parts[0], parts[1], parts[2], parts[3], parts[4]};
    Launcher launch(gpu_, type);
    start(launch, fused::SummarizeLogits{logits(launch), head.terms.label_smoothing != 0,
                                         summaries(launch)});
    if (head.join) summary_ = head.join(summary_);
  }

  /// With `token_weights`, overwrites the logits with their gradient, before the cap.
  void score(const TokenScores& scores, const Tensor& token_weights = {}) const {
    const Tensor gradient = token_weights.defined() ? logits_ : Tensor();
    Launcher launch(gpu_, logits_.scalar_type());
    start(launch,
          fused::ScoreLogits{.logits = logits(launch),
                             .summaries = summaries(launch),
                             .smoothing = static_cast<float>(head_.terms.label_smoothing),
                             .smoothing_per_class = static_cast<float>(smoothing_per_class(head_)),
                             .z_loss = static_cast<float>(head_.terms.z_loss),
                             .log_probs = own_part<float>(launch, scores.log_probs),
                             .correct = own_part<float>(launch, scores.correct),
                             .losses = own_part<float>(launch, scores.losses),
                             .token_weights = own_part<const float>(launch, token_weights),
                             .gradient = launch.writes(gradient, logits_.numel())});
  }

  /// Call after `score` with token weights.
  void backward(const Tensor& hidden_gradient, const Tensor& weight_gradient) const {
    const Tensor sum = hidden_.new_zeros(hidden_.sizes(), at::kFloat);
    for_each_panel([&](Range vocab_rows, const Tensor& weight) {
      multiply_on(gpu_, columns_of(logits_, vocab_rows), weight, sum, Result::adds);
    });
    rows_of(hidden_gradient, tokens_).copy_(sum);
    if (!weight_gradient.defined()) return;
    multiply_on(gpu_, columns_of(logits_, {0, vocab_rows_}).t(), hidden_, weight_gradient,
                Result::adds);
  }

 private:
  static Tensor columns_of(const Tensor& x, Range vocab_rows) {
    return x.narrow(1, vocab_rows.begin, vocab_rows.size());
  }

  void for_each_panel(
      const std::function<void(Range vocab_rows, const Tensor& weight)>& use) const {
    const DType type = hidden_.scalar_type();
    const int64_t step = head_.weight.scalar_type() == type ? vocab_rows_ : rows_to_convert;
    for (int64_t first = 0; first < vocab_rows_; first += step) {
      const Range vocab_rows{first, std::min(first + step, vocab_rows_)};
      use(vocab_rows, rows_of(head_.weight, vocab_rows).to(type));
    }
  }

  template <typename Value>
  Value* own_part(Launcher& launch, const Tensor& all) const {
    return launch.unaligned<Value>(all.defined() ? rows_of(all, tokens_) : all, tokens_.size());
  }

  fused::Logits logits(Launcher& launch) const {
    return {.values = launch.reads(logits_, logits_.numel()),
            .offsets = launch.unaligned<const float>(offsets_, tokens_.size()),
            .stride = logits_.size(1),
            .vocab_rows = vocab_rows_,
            .first_vocab_row = head_.first_vocab_row,
            .cap = static_cast<float>(head_.soft_cap.value_or(0)),
            .targets = own_part<const int64_t>(launch, head_.targets)};
  }

  fused::Summaries summaries(Launcher& launch) const {
    const auto of = [&](const Tensor& x) { return launch.unaligned<float>(x, tokens_.size()); };
    return {of(summary_.largest), of(summary_.sum), of(summary_.target), of(summary_.target_leads),
            of(summary_.total)};
  }

  void start(Launcher& launch, const fused::FusedKernel& op) const {
    launch.over_rows(op, tokens_.size(), logits_.size(1));
  }

  Gpu& gpu_;
  const HeadInput& head_;
  Range tokens_;
  int64_t vocab_rows_;
  Tensor hidden_;
  Tensor offsets_;  ///< undefined in float32
  Tensor logits_;
  LogitSummary summary_;
};

}  // namespace

TokenScores CudaKernels::score_targets(const HeadInput& head) const {
  const Profile::Section section("head, scores alone");
  if (lacks(Operation::cross_entropy)) return ReferenceKernels::score_targets(head);
  const TokenScores scores = unset_scores(head);
  for (const Range tokens : chunks_of(head)) ChunkOnGpu(gpu_, head, tokens).score(scores);
  return scores;
}

HeadGradient CudaKernels::cross_entropy(const HeadInput& head, const Tensor& token_weights,
                                        const Tensor& weight_gradient) const {
  const Profile::Section section("head and loss, with backward");
  if (lacks(Operation::cross_entropy))
    return ReferenceKernels::cross_entropy(head, token_weights, weight_gradient);
  const HeadGradient result{unset_scores(head), head.hidden.new_empty(head.hidden.sizes())};
  for (const Range tokens : chunks_of(head)) {
    const ChunkOnGpu chunk(gpu_, head, tokens);
    chunk.score(result.scores, token_weights);
    chunk.backward(result.hidden, weight_gradient);
  }
  return result;
}

}  // namespace weft
