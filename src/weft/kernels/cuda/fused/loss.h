#pragma once

#include <cfloat>

#include "weft/kernels/constants.h"
#include "weft/kernels/cuda/fused/lanes.h"

namespace weft::fused {

/// Over [tokens, stride]: fills each row with its negated offset, for a matmul to add the logits
/// to.
struct SubtractOffsets {
  template <typename T, int n, typename Block>
  WEFT_DEVICE void row(const Block& block) const {
    const float start = -offsets[block.index];
    block.template for_each<n>(stride, [&](int64_t column) {
      store<T, n>(values, block.index * stride + column, [&](int /*lane*/) { return start; });
    });
  }

  const float* offsets;
  int64_t stride;
  void* values;
};

/// A chunk's logits before soft-capping, minus each token's offset: [tokens, stride] of T, of which
/// only the first `vocab_rows` columns count.
struct Logits {
  /// Adds the offset back and applies the soft cap.
  template <typename T, int n>
  WEFT_DEVICE Lanes<n> read(int64_t token, int64_t column, float offset) const {
    Lanes<n> x = load<T, n>(values, token * stride + column);
    for_lanes<n>([&](int lane) {
      x[lane] += offset;
      if (cap > 0) x[lane] = cap * tanhf(x[lane] / cap);
    });
    return x;
  }

  WEFT_DEVICE float offset_of(int64_t token) const {
    return offsets != nullptr ? offsets[token] : 0;
  }

  /// Outside 0 to `vocab_rows` if another tp rank has the target, or if there is no target.
  WEFT_DEVICE int64_t target_column(int64_t token) const {
    return targets[token] - first_vocab_row;
  }

  const void* values;
  const float* offsets;  ///< may be null
  int64_t stride;
  int64_t vocab_rows;
  int64_t first_vocab_row;
  float cap;  ///< 0 for none
  const int64_t* targets;
};

/// The arrays of a `LogitSummary`.
struct Summaries {
  float* largest;
  float* sum;
  float* target;
  float* target_leads;
  float* total;
};

/// Softmax statistics of some of a token's logits.
struct SoftmaxPart {
  WEFT_DEVICE static SoftmaxPart join(const SoftmaxPart& a, const SoftmaxPart& b) {
    const bool a_leads = a.largest > b.largest || (a.largest == b.largest && a.leader < b.leader);
    const SoftmaxPart high = a_leads ? a : b;
    const SoftmaxPart low = a_leads ? b : a;
    return {high.largest, high.sum + low.sum * expf(low.largest - high.largest), a.total + b.total,
            high.leader};
  }

  float largest;
  float sum;
  float total;
  int32_t leader;  ///< the first column that has the largest
};

struct SummarizeLogits {
  template <typename T, int n, typename Block>
  WEFT_DEVICE void row(const Block& block) const {
    const int64_t token = block.index;
    const float offset = logits.offset_of(token);
    const SoftmaxPart none{-FLT_MAX, 0, 0, INT32_MAX};
    const SoftmaxPart all =
        block.template reduce<n>(logits.vocab_rows, none, [&](SoftmaxPart& own, int64_t column) {
          Lanes<n> x = logits.read<T, n>(token, column, offset);
          const int64_t left = logits.vocab_rows - column;
          SoftmaxPart part = none;
          for_lanes<n>([&](int lane) {
            if (lane >= left) x[lane] = -INFINITY;
            part.total += lane < left ? x[lane] : 0;
            if (x[lane] > part.largest) {
              part.largest = x[lane];
              part.leader = static_cast<int32_t>(column + lane);
            }
          });
          for_lanes<n>([&](int lane) { part.sum += expf(x[lane] - part.largest); });
          own = SoftmaxPart::join(own, part);
        });
    block.once([&] {
      const int64_t column = logits.target_column(token);
      const bool is_here = column >= 0 && column < logits.vocab_rows;
      summaries.largest[token] = all.largest;
      summaries.sum[token] = all.sum;
      summaries.target[token] = is_here ? logits.read<T, 1>(token, column, offset)[0] : 0;
      summaries.target_leads[token] = is_here && column == all.leader ? 1 : 0;
      summaries.total[token] = is_smoothed ? all.total : 0;
    });
  }

  Logits logits;
  bool is_smoothed;
  Summaries summaries;
};

/// Computes the scores, and optionally the gradient, from summaries of the whole vocabulary.
struct ScoreLogits {
  template <typename T, int n, typename Block>
  WEFT_DEVICE void row(const Block& block) const {
    const int64_t token = block.index;
    const bool counts = logits.targets[token] != no_target;
    const float largest = summaries.largest[token];
    const float log_sum = logf(summaries.sum[token]);
    const float log_sum_exp = largest + log_sum;
    block.once([&] {
      const float log_prob = summaries.target[token] - largest - log_sum;
      const float loss = (smoothing - 1) * log_prob + z_loss * log_sum_exp * log_sum_exp +
                         smoothing * log_sum_exp - smoothing_per_class * summaries.total[token];
      log_probs[token] = counts ? log_prob : 0;
      correct[token] = counts ? summaries.target_leads[token] : 0;
      losses[token] = counts ? loss : 0;
    });
    if (gradient == nullptr) return;

    const float weight = counts ? token_weights[token] : 0;
    const float factor = (1 + 2 * z_loss * log_sum_exp) / summaries.sum[token];
    const int64_t target = logits.target_column(token);
    const float offset = logits.offset_of(token);
    block.template for_each<n>(logits.vocab_rows, [&](int64_t column) {
      const Lanes<n> x = logits.read<T, n>(token, column, offset);
      store<T, n>(gradient, token * logits.stride + column, [&](int lane) {
        const float logit = x[lane];
        const float wanted = smoothing_per_class + (column + lane == target ? 1 - smoothing : 0);
        const float slope = logits.cap > 0 ? 1 - (logit / logits.cap) * (logit / logits.cap) : 1;
        return (expf(logit - largest) * factor - wanted) * weight * slope;
      });
    });
  }

  Logits logits;
  Summaries summaries;
  float smoothing;
  float smoothing_per_class;
  float z_loss;
  float* log_probs;
  float* correct;
  float* losses;
  const float* token_weights;
  void* gradient;  ///< overwrites the logits; null to compute only the scores
};

}  // namespace weft::fused
