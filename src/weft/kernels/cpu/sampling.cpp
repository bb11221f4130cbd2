#define HWY_TARGET_INCLUDE "weft/kernels/cpu/sampling.cpp"

#include <cmath>
#include <cstring>

#include "weft/base/error.h"
#include "weft/base/profile.h"
#include "weft/kernels/bisection.h"
#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/simd.h"
#include "weft/kernels/cpu/threads.h"
// The order of these includes matters.
#include "weft/kernels/cpu/random_bits.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {
namespace {

/// A row of logits, which reads as -infinity past its end.
struct LogitRow {
  HWY_INLINE Vector at(int64_t i) const {
    return HWY_LIKELY(i + lanes <= size)
               ? load(values + i)
               : hn::LoadNOr(splat(-INFINITY), floats, values + i, size - i);
  }

  /// Adds up `term(i)` over the row's vectors. Four sums hide the latency of an addition.
  template <typename Term>
  HWY_INLINE float sum(const Term& term) const {
    Vector sums[4] = {splat(0), splat(0), splat(0), splat(0)};
    for (int64_t i = 0; i < size; i += 4 * lanes) {
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j) {
        if (i + j * lanes < size) sums[j] += term(i + j * lanes);
      }
    }
    return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }

  float largest() const {
    Vector most = splat(-INFINITY);
    for (int64_t i = 0; i < size; i += lanes) most = hn::Max(most, at(i));
    return hn::ReduceMax(floats, most);
  }

  /// The unnormalized probabilities.
  HWY_INLINE Vector weight(int64_t i, float most, float temperature) const {
    return exponential((at(i) - splat(most)) * splat(1 / temperature));
  }

  const float* values;
  int64_t size;
};

int64_t first_largest(LogitRow row) {
  const Vector most = splat(row.largest());
  for (int64_t i = 0; i < row.size; i += lanes) {
    const intptr_t lane = hn::FindFirstTrue(floats, row.at(i) == most);
    if (lane >= 0) return i + lane;
  }
  return 0;
}

/// The lowest score that top-k and top-p keep.
float lowest_kept(LogitRow row, const float* weights, float most, const SamplingCuts& cuts) {
  const auto count_from = [&](float lowest) HWY_ATTR {
    return row.sum([&](int64_t i) HWY_ATTR {
      return hn::IfThenElseZero(row.at(i) >= splat(lowest), splat(1));
    });
  };
  const auto mass_from = [&](float lowest) HWY_ATTR {
    return row.sum([&](int64_t i) HWY_ATTR {
      return hn::IfThenElseZero(row.at(i) >= splat(lowest), load(weights + i));
    });
  };
  float lowest = -FLT_MAX;
  if (cuts.top_k > 0)
    lowest = largest_float_where(lowest, most,
                                 [&](float x) HWY_ATTR { return count_from(x) >= cuts.top_k; });
  if (cuts.top_p >= 1) return lowest;
  const float wanted = cuts.top_p * mass_from(lowest);
  return largest_float_where(lowest, most,
                             [&](float x) HWY_ATTR { return mass_from(x) >= wanted; });
}

int64_t draw(LogitRow row, const SamplingCuts& cuts, uint64_t key, float* weights) {
  const float most = row.largest();
  for (int64_t i = 0; i < row.size; i += lanes)
    store(weights + i, row.weight(i, most, cuts.temperature));
  const Vector lowest = splat(lowest_kept(row, weights, most, cuts));
  int64_t winner = 0;
  float best = 0;
  for (int64_t i = 0; i < row.size; i += lanes) {
    const Bits bits = mix(hn::Xor(mix_columns(word(key), i), word(key >> 32)));
    const Vector uniform =
        hn::Min((hn::ConvertTo(floats, bits) + splat(0.5F)) * splat(0x1p-32F), splat(most_uniform));
    const Vector weight = load(weights + i);
    // -ln(1 - u) is at least u, so few tokens can take the lead and need the logarithm.
    const auto may_lead = hn::And(weight > uniform * splat(best),
                                  hn::And(row.at(i) >= lowest, weight >= splat(cuts.min_p)));
    if (HWY_LIKELY(hn::AllFalse(floats, may_lead))) continue;
    float own_weights[lanes];
    float uniforms[lanes];
    store(own_weights, hn::IfThenElseZero(may_lead, weight));
    store(uniforms, uniform);
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const float ratio = own_weights[lane] / -std::log1p(-uniforms[lane]);
      if (ratio <= best) continue;
      best = ratio;
      winner = i + lane;
    }
  }
  return winner;
}

void sample_rows(Range rows, const Sampling& input, const SampledTokens& result) {
  const int64_t vocabulary = input.logits.size(1);
  const Tensor weights = uninitialized({round_up(vocabulary, lanes)});
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float* options = input.options.const_data_ptr<float>() + 4 * row;
    const SamplingCuts cuts{options[0], options[1], options[2], options[3]};
    const LogitRow scores{input.scores.const_data_ptr<float>() + row * vocabulary, input.usable};
    const int64_t token = cuts.temperature == 0
                              ? first_largest(scores)
                              : draw(scores, cuts, input.keys.const_data_ptr<int64_t>()[row],
                                     weights.data_ptr<float>());
    const LogitRow logits{input.logits.const_data_ptr<float>() + row * vocabulary, vocabulary};
    const float temperature = cuts.temperature == 0 ? 1 : cuts.temperature;
    const float most = logits.largest();
    Vector moment = splat(0);
    const float sum = logits.sum([&](int64_t i) HWY_ATTR {
      const Vector weight = logits.weight(i, most, temperature);
      moment += hn::IfThenElseZero(weight > splat(0), weight * (logits.at(i) - splat(most)));
      return weight;
    });
    result.entropies.data_ptr<float>()[row] = std::log(sum) - sum_lanes(moment) / temperature / sum;
    result.tokens.data_ptr<int64_t>()[row] = token;
    result.log_probs.data_ptr<float>()[row] =
        (logits.values[token] - most) / temperature - std::log(sum);
  }
}

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {

HWY_EXPORT(sample_rows);

SampledTokens CpuKernels::sample(const Sampling& input) const {
  const Profile::Section section("sampling");
  expect_dims("the logits", input.logits, 2);
  const int64_t rows = input.logits.size(0);
  expect_tensor("the logits", input.logits, input.logits.sizes(), at::kFloat);
  expect_tensor("the scores to draw from", input.scores, input.logits.sizes(), at::kFloat);
  expect_tensor("the sampling options", input.options, {rows, 4}, at::kFloat);
  expect_tensor("the random keys", input.keys, {rows}, at::kLong);
  if (input.usable < 1 || input.usable > input.logits.size(1))
    fail("{} of {} tokens are to be drawn from", input.usable, input.logits.size(1));
  SampledTokens result{uninitialized({rows}, at::kLong), uninitialized({rows}),
                       uninitialized({rows})};
  for_each_range(rows, input.usable,
                 [&](Range some) { HWY_DYNAMIC_DISPATCH(sample_rows)(some, input, result); });
  return result;
}

}  // namespace weft
#endif
