#pragma once

#include <cfloat>

#include "weft/kernels/constants.h"
#include "weft/kernels/cuda/programs/lanes.h"

namespace weft::programs {

/// A chunk's logits before their cap: [tokens, stride], of which only the first `words` columns
/// have been written.
struct Logits {
  WEFT_DEVICE float capped(float x) const { return cap > 0 ? cap * tanhf(x / cap) : x; }

  /// Outside 0 to `words` if another rank has it, or if there is none.
  WEFT_DEVICE int64_t target_column(int64_t token) const { return targets[token] - first_word; }

  const float* values;
  int64_t stride;
  int64_t words;
  int64_t first_word;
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

/// Of some of a token's logits.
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
    const float* values = logits.values + token * logits.stride;
    const SoftmaxPart none{-FLT_MAX, 0, 0, INT32_MAX};
    const SoftmaxPart all =
        block.template reduce<n>(logits.words, none, [&](SoftmaxPart& own, int64_t column) {
          Lanes<n> x = load<float, n>(values, column);
          const int64_t left = logits.words - column;
          SoftmaxPart part = none;
          for_lanes<n>([&](int lane) {
            x[lane] = lane < left ? logits.capped(x[lane]) : -INFINITY;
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
      const bool is_here = column >= 0 && column < logits.words;
      summaries.largest[token] = all.largest;
      summaries.sum[token] = all.sum;
      summaries.target[token] = is_here ? logits.capped(values[column]) : 0;
      summaries.target_leads[token] = is_here && column == all.leader ? 1 : 0;
      summaries.total[token] = is_smoothed ? all.total : 0;
    });
  }

  Logits logits;
  bool is_smoothed;
  Summaries summaries;
};

/// From the summaries of the whole vocabulary.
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
                         smoothing * log_sum_exp - smoothing_per_word * summaries.total[token];
      log_probs[token] = counts ? log_prob : 0;
      correct[token] = counts ? summaries.target_leads[token] : 0;
      losses[token] = counts ? loss : 0;
    });
    if (gradient == nullptr) return;

    const float weight = counts ? token_weights[token] : 0;
    const float factor = (1 + 2 * z_loss * log_sum_exp) / summaries.sum[token];
    const int64_t target = logits.target_column(token);
    block.template for_each<n>(logits.words, [&](int64_t column) {
      const int64_t place = token * logits.stride + column;
      const Lanes<n> x = load<float, n>(logits.values, place);
      store<T, n>(gradient, place, [&](int lane) {
        const float logit = logits.capped(x[lane]);
        const float wanted = smoothing_per_word + (column + lane == target ? 1 - smoothing : 0);
        const float slope = logits.cap > 0 ? 1 - (logit / logits.cap) * (logit / logits.cap) : 1;
        return (expf(logit - largest) * factor - wanted) * weight * slope;
      });
    });
  }

  Logits logits;
  Summaries summaries;
  float smoothing;
  float smoothing_per_word;
  float z_loss;
  float* log_probs;
  float* correct;
  float* losses;
  const float* token_weights;
  void* gradient;  ///< laid out like the logits, whose place it may take; null for scores alone
};

}  // namespace weft::programs
