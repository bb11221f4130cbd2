// A chunk's logits are stored as [vocabulary, tokens] and computed in blocks of vocab rows, each
// block by one thread. So the softmax is vectorized over tokens and runs while the block is still
// in the cache, and the threads add to disjoint rows of the weight gradient.

#include <cmath>
#include <limits>

#include "weft/base/error.h"
#include "weft/base/profile.h"
#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cpu/logit_block.h"
#include "weft/kernels/cpu/matmul_team.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/partial_sums.h"
#include "weft/kernels/cpu/threads.h"
#include "weft/kernels/options.h"

namespace weft {
namespace {

/// The softmax over the vocabulary for one chunk of tokens.
class ChunkSoftmax {
 public:
  /// All logits are kept only if `for_backward` is set.
  ChunkSoftmax(const HeadInput& head, Range tokens, MatmulUnit unit, bool for_backward)
      : head_(head),
        tokens_(tokens),
        unit_(unit),
        hidden_(rows_of(head.hidden.detach(), tokens)),
        weight_(head.weight.detach()),
        targets_(head.targets.const_data_ptr<int64_t>() + tokens.begin),
        threads_(threads_for(weight_.size(0), tokens.size())),
        blocks_(round_up(divide_up(weight_.size(0), block_rows), threads_)),
        maxima_(blocks_ * tokens.size()),
        sums_(blocks_ * tokens.size()),
        totals_(is_smoothed() ? blocks_ * tokens.size() : 0),
        summaries_(tokens.size()) {
    if (for_backward) kept_ = uninitialized({weight_.size(0), tokens.size()});
    for_each_block([&](int64_t /*thread*/, int64_t block, TileQueue& queue) {
      const Range vocab_rows = vocab_rows_of(block);
      const Tensor logits = for_backward ? rows_of(kept_, vocab_rows)
                                         : uninitialized({vocab_rows.size(), tokens.size()});
      const Tensor weight = weight_rows(vocab_rows);
      multiply_in_order(std::array{Matmul{unit_, Matrix::of(weight), Matrix::of(hidden_).t(),
                                          Matrix::of(logits)}},
                        queue);
      if (head.soft_cap) cap_logits(logits, *head.soft_cap);
      note_targets(logits, vocab_rows);
      const int64_t start = block * tokens.size();
      summarize_logits(logits, head.soft_cap.has_value(),
                       {&maxima_[start], &sums_[start], is_smoothed() ? &totals_[start] : nullptr});
    });
    for_each_range(tokens.size(), blocks_, [&](Range range) {
      for (int64_t token = range.begin; token < range.end; ++token) merge_blocks(token);
    });
    if (head.join) join();
  }

  void write(const TokenScores& scores) const {
    float* log_probs = scores.log_probs.data_ptr<float>() + tokens_.begin;
    float* correct = scores.correct.data_ptr<float>() + tokens_.begin;
    float* losses = scores.losses.data_ptr<float>() + tokens_.begin;
    for (int64_t token = 0; token < tokens_.size(); ++token) {
      const Summary& summary = summaries_[token];
      const bool scored = targets_[token] != no_target;
      log_probs[token] = scored ? summary.target_logit - summary.log_sum_exp() : 0;
      correct[token] = scored && summary.target_leads ? 1 : 0;
      losses[token] = scored ? loss_of(summary) : 0;
    }
  }

  /// Adds to the gradients of the chunk's hidden states and of the weight. Overwrites the kept
  /// logits.
  void backward(const Tensor& token_weights, const Tensor& hidden_gradient,
                const Tensor& weight_gradient) {
    const float* weights = token_weights.const_data_ptr<float>() + tokens_.begin;
    Tensors partial(blocks_ > 0 ? threads_ : 0);
    for_each_block([&](int64_t thread, int64_t block, TileQueue& queue) {
      const Range vocab_rows = vocab_rows_of(block);
      const Matrix gradient = Matrix::of(logits_gradient(block, vocab_rows, weights));
      const Tensor weight = weight_rows(vocab_rows);
      const bool is_first = !partial[thread].defined();
      if (is_first) partial[thread] = uninitialized(hidden_.sizes());
      std::vector<Matmul> matmuls{
          {unit_, gradient.t(), Matrix::of(weight), Matrix::of(partial[thread]), !is_first}};
      if (weight_gradient.defined()) {
        matmuls.push_back({unit_, gradient, Matrix::of(hidden_),
                           Matrix::of(weight_gradient).some_rows(vocab_rows), /*accumulate=*/true});
      }
      multiply_in_order(matmuls, queue);
    });
    add_all(partial, hidden_gradient);
  }

 private:
  struct Summary {
    float target_logit = 0;
    bool target_leads = false;  ///< the target is the argmax (the first, on ties)
    float largest = std::numeric_limits<float>::lowest();
    double sum = 0;    ///< of e^(logit - largest)
    double total = 0;  ///< of the logits

    double log_sum_exp() const { return largest + std::log(sum); }
  };

  /// The hidden states are packed again for each block, so a block is not small.
  static constexpr int64_t block_rows = 768;

  Tensor weight_rows(Range vocab_rows) const {
    const Tensor rows = rows_of(weight_, vocab_rows);
    return rows.scalar_type() == at::kHalf ? rows.to(at::kFloat) : rows;
  }

  bool is_smoothed() const { return head_.terms.label_smoothing != 0; }

  double loss_of(const Summary& summary) const {
    const auto [smoothing, z_loss] = head_.terms;
    const double log_sum_exp = summary.log_sum_exp();
    const double aimed_at =
        (1 - smoothing) * summary.target_logit + smoothing_per_class(head_) * summary.total;
    return log_sum_exp - aimed_at + z_loss * log_sum_exp * log_sum_exp;
  }

  Range vocab_rows_of(int64_t block) const { return even_part(weight_.size(0), blocks_, block); }

  void for_each_block(c10::function_ref<void(int64_t thread, int64_t block, TileQueue&)> work) {
    for_each_multiplier(unit_, threads_, [&](int64_t thread, TileQueue& queue) {
      const Range mine = even_part(blocks_, threads_, thread);
      for (int64_t block = mine.begin; block < mine.end; ++block) work(thread, block, queue);
    });
  }

  /// The target's row in this shard of the weight; it may be out of range.
  int64_t target_row(int64_t token) const { return targets_[token] - head_.first_vocab_row; }

  bool has_target_in(Range vocab_rows, int64_t token) const {
    return vocab_rows.begin <= target_row(token) && target_row(token) < vocab_rows.end;
  }

  void note_targets(const Tensor& logits, Range vocab_rows) {
    const auto logit = logits.accessor<float, 2>();
    for (int64_t token = 0; token < tokens_.size(); ++token) {
      if (!has_target_in(vocab_rows, token)) continue;
      const int64_t target = target_row(token) - vocab_rows.begin;
      int64_t first = 0;
      while (logit[first][token] < logit[target][token]) ++first;
      summaries_[token] = {.target_logit = logit[target][token], .target_leads = first == target};
    }
  }

  void merge_blocks(int64_t token) {
    if (blocks_ == 0) return;
    Summary& summary = summaries_[token];
    const auto at = [&](int64_t block) { return block * tokens_.size() + token; };
    int64_t leader = 0;
    for (int64_t block = 1; block < blocks_; ++block) {
      if (maxima_[at(block)] > maxima_[at(leader)]) leader = block;
    }
    summary.largest = maxima_[at(leader)];
    for (int64_t block = 0; block < blocks_; ++block) {
      summary.sum += sums_[at(block)] * std::exp(maxima_[at(block)] - summary.largest);
      if (is_smoothed()) summary.total += totals_[at(block)];
    }
    summary.target_leads &=
        summary.target_logit == summary.largest && has_target_in(vocab_rows_of(leader), token);
  }

  void join() {
    const auto column = [&](auto field) {
      Tensor values = uninitialized({tokens_.size()});
      std::ranges::transform(summaries_, values.data_ptr<float>(), field);
      return values;
    };
    const LogitSummary all = head_.join({column(&Summary::largest), column(&Summary::sum),
                                         column(&Summary::target_logit),
                                         column(&Summary::target_leads), column(&Summary::total)});
    for (int64_t token = 0; token < tokens_.size(); ++token) {
      const auto of = [&](const Tensor& values) { return values.accessor<float, 1>()[token]; };
      summaries_[token] = {of(all.target), of(all.target_leads) != 0, of(all.largest), of(all.sum),
                           is_smoothed() ? of(all.total) : 0};
    }
  }

  /// Overwrites the block's rows of `kept_` with token weight × (probability × (1 + 2 z_loss
  /// logsumexp) - smoothed label).
  Tensor logits_gradient(int64_t block, Range vocab_rows, const float* weights) {
    const auto [smoothing, z_loss] = head_.terms;
    const double smoothing_share = smoothing_per_class(head_);
    float* maxima = &maxima_[block * tokens_.size()];
    std::vector<float> factors(tokens_.size());
    std::vector<float> offsets(tokens_.size());
    for (int64_t token = 0; token < tokens_.size(); ++token) {
      if (targets_[token] == no_target) continue;
      const double log_sum_exp = summaries_[token].log_sum_exp();
      const float gap = maxima[token] - log_sum_exp;
      factors[token] = weights[token] * (1 + 2 * z_loss * log_sum_exp) * std::exp(gap);
      offsets[token] = -weights[token] * smoothing_share;
    }
    Tensor gradient = rows_of(kept_, vocab_rows);
    differentiate_logits(gradient, head_.soft_cap, {maxima, factors.data(), offsets.data()});
    auto entry = gradient.accessor<float, 2>();
    for (int64_t token = 0; token < tokens_.size(); ++token) {
      if (!has_target_in(vocab_rows, token)) continue;
      const double tanh = head_.soft_cap ? summaries_[token].target_logit / *head_.soft_cap : 0;
      entry[target_row(token) - vocab_rows.begin][token] -=
          weights[token] * (1 - smoothing) * (1 - tanh * tanh);
    }
    return gradient;
  }

  const HeadInput& head_;
  Range tokens_;
  MatmulUnit unit_;
  Tensor hidden_;
  Tensor weight_;
  const int64_t* targets_;
  int64_t threads_;
  int64_t blocks_;
  Tensor kept_;                ///< [vocabulary, tokens]: what `summarize_logits` leaves
  std::vector<float> maxima_;  ///< [blocks, tokens]
  std::vector<float> sums_;    ///< [blocks, tokens]: of the exponentials
  std::vector<float> totals_;  ///< [blocks, tokens]: of the logits; only for label smoothing
  std::vector<Summary> summaries_;
};

void check_head_input(const HeadInput& head) {
  expect_dims("the head's input", head.hidden, 2);
  expect_dims("the head's weight", head.weight, 2);
  const DType compute = expect_compute_type("the head's input", head.hidden.scalar_type());
  const int64_t tokens = head.hidden.size(0);
  const int64_t vocabulary = head.weight.size(0);
  expect_tensor("the head's weight", head.weight, head.weight.sizes(), head.weight.scalar_type());
  expect_tensor("the head's input", head.hidden, {tokens, head.weight.size(1)}, compute);
  expect_tensor("the targets", head.targets, {tokens}, at::kLong);
  check_options(head);
  if (vocabulary < 1 && !head.join) {
    fail("the head's weight has no rows; expected a vocabulary of at least 1");
  }
  for (const int64_t target : at::IntArrayRef(head.targets.const_data_ptr<int64_t>(), tokens)) {
    if (target != no_target && (target < 0 || (target >= vocabulary && !head.join))) {
      fail("target {} is outside the vocabulary of {}", target, vocabulary);
    }
  }
}

TokenScores empty_scores(const HeadInput& head) {
  const at::IntArrayRef shape = head.targets.sizes();
  return {uninitialized(shape), uninitialized(shape), uninitialized(shape)};
}

}  // namespace

TokenScores CpuKernels::score_targets(const HeadInput& head) const {
  const Profile::Section section("head, scores alone");
  check_head_input(head);
  const MatmulUnit unit = unit_for(head.hidden.scalar_type());
  TokenScores scores = empty_scores(head);
  for (const Range tokens : chunks_of(head)) {
    ChunkSoftmax(head, tokens, unit, /*for_backward=*/false).write(scores);
  }
  return scores;
}

HeadGradient CpuKernels::cross_entropy(const HeadInput& head, const Tensor& token_weights,
                                       const Tensor& weight_gradient) const {
  const Profile::Section section("head and loss, with backward");
  check_head_input(head);
  expect_tensor("the token weights", token_weights, head.targets.sizes(), at::kFloat);
  expect_optional("the head's weight gradient", weight_gradient, head.weight.sizes(), at::kFloat);

  const DType compute = head.hidden.scalar_type();
  HeadGradient result{empty_scores(head), uninitialized(head.hidden.sizes(), compute).zero_()};
  for (const Range tokens : chunks_of(head)) {
    ChunkSoftmax softmax(head, tokens, unit_for(compute), /*for_backward=*/true);
    softmax.write(result.scores);
    softmax.backward(token_weights, rows_of(result.hidden, tokens), weight_gradient);
  }
  return result;
}

}  // namespace weft
