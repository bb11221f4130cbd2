#pragma once

#include "weft/kernels/cuda/fused/hash.h"

// T is the dtype of the weight and its moments. optimizer_kernels.h has the update rules.

namespace weft::fused {

/// The part of a weight update that all optimizers share. Its scalar pointers are device memory
/// too.
struct WeightUpdate {
  /// Selects which of an element's random bits are used for stochastic rounding.
  enum Shift : int { of_weight = 16, of_mean = 0, of_variance = 8 };

  template <int n>
  WEFT_DEVICE Lanes<n> scaled_gradient(int64_t first) const {
    Lanes<n> lanes = load<float, n>(gradient, first);
    for_lanes<n>([&, factor = *scale](int lane) { lanes[lane] *= factor; });
    return lanes;
  }

  /// Returns the scaled gradient, and clears it.
  template <int n>
  WEFT_DEVICE Lanes<n> take_gradient(int64_t first) const {
    const Lanes<n> lanes = scaled_gradient<n>(first);
    store<float, n>(gradient, first, [](int /*lane*/) { return 0.F; });
    return lanes;
  }

  WEFT_DEVICE bool is_skipped() const { return isnan(*scale); }

  template <typename T, int n>
  WEFT_DEVICE void write(void* array, int64_t first, Lanes<n> lanes, Shift shift) const {
    if constexpr (sizeof(T) < sizeof(float)) {
      const auto row = static_cast<uint32_t>(first_row + first / width);
      const auto column = static_cast<uint32_t>(first_column + first % width);
      const uint32_t row_key = mix(mix(mix(static_cast<uint32_t>(*step)) ^ key) ^ row);
      for_lanes<n>([&](int lane) {
        const uint32_t noise = mix(row_key ^ (column + lane)) >> shift & 0xffff;
        // A GPU's NaN has all its lower bits set, and would carry into zero.
        if (isnan(lanes[lane])) return;
        lanes[lane] = with_bits_of<float>((with_bits_of<uint32_t>(lanes[lane]) + noise) & ~0xffffU);
      });
    }
    store<T, n>(array, first, [&](int lane) { return lanes[lane]; });
  }

  /// Applies weight decay, and subtracts the learning rate times `direction(lane)`.
  template <typename T, int n, typename Direction>
  WEFT_DEVICE void descend(int64_t first, Direction direction) const {
    Lanes<n> lanes = load<T, n>(weight, first);
    for_lanes<n>([&, rate = *learning_rate](int lane) {
      lanes[lane] = lanes[lane] - weight_decay * lanes[lane] * rate - direction(lane) * rate;
    });
    write<T, n>(weight, first, lanes, of_weight);
  }

  void* weight;
  float* gradient;
  const float* learning_rate;
  const float* scale;
  float weight_decay;
  int64_t width;
  const int64_t* step;  ///< this and the rest are for stochastic rounding
  uint32_t key;
  int64_t first_row;
  int64_t first_column;
};

/// A beta, with 1 - beta and log(beta), which float32 could not derive precisely enough.
struct Decay {
  WEFT_DEVICE float follow(float mean, float value) const { return mean * beta + value * rest; }

  /// 1 - beta^step
  WEFT_DEVICE float correction(float step) const { return -expm1f(step * logarithm); }

  float beta;
  float rest;
  float logarithm;
};

/// One step's arithmetic.
struct AdamRule {
  template <int n>
  WEFT_DEVICE void follow(Lanes<n>& mean, Lanes<n>& variance, const Lanes<n>& gradient) const {
    for_lanes<n>([&](int lane) {
      mean[lane] = of_mean.follow(mean[lane], gradient[lane]);
      variance[lane] = of_variance.follow(variance[lane], gradient[lane] * gradient[lane]);
    });
  }

  template <typename T, int n>
  WEFT_DEVICE void descend(const WeightUpdate& update, int64_t first, const Lanes<n>& mean,
                           const Lanes<n>& variance) const {
    const float mean_factor = 1 / of_mean.correction(*step);
    const float variance_factor = 1 / of_variance.correction(*step);
    update.descend<T, n>(first, [&](int lane) {
      return mean[lane] * mean_factor / (sqrtf(variance[lane] * variance_factor) + epsilon);
    });
  }

  const float* step;
  Decay of_mean;
  Decay of_variance;
  float epsilon;
};

struct AdamW {
  template <typename T, int n>
  WEFT_DEVICE void at(int64_t first) const {
    Lanes<n> mean = load<T, n>(means, first);
    Lanes<n> variance = load<T, n>(variances, first);
    const Lanes<n> gradient = update.take_gradient<n>(first);
    if (update.is_skipped()) return;
    rule.follow(mean, variance, gradient);
    rule.descend<T, n>(update, first, mean, variance);
    update.write<T, n>(means, first, mean, WeightUpdate::of_mean);
    update.write<T, n>(variances, first, variance, WeightUpdate::of_variance);
  }

  WeightUpdate update;
  void* means;
  void* variances;
  AdamRule rule;
};

/// The update's `weight` is the mean.
struct Nesterov {
  template <typename T, int n>
  WEFT_DEVICE void at(int64_t first) const {
    Lanes<n> mean = load<T, n>(update.weight, first);
    const Lanes<n> gradient = update.take_gradient<n>(first);
    if (update.is_skipped()) return;
    for_lanes<n>([&](int lane) { mean[lane] = momentum.follow(mean[lane], gradient[lane]); });
    update.write<T, n>(update.weight, first, mean, WeightUpdate::of_mean);
    store<float, n>(update.gradient, first,
                    [&](int lane) { return momentum.follow(mean[lane], gradient[lane]); });
  }

  WeightUpdate update;
  Decay momentum;
};

struct Lion {
  template <typename T, int n>
  WEFT_DEVICE void at(int64_t first) const {
    Lanes<n> mean = load<T, n>(means, first);
    const Lanes<n> gradient = update.take_gradient<n>(first);
    if (update.is_skipped()) return;
    update.descend<T, n>(first, [&](int lane) {
      const float blend = of_direction.follow(mean[lane], gradient[lane]);
      return blend > 0 ? 1.F : blend < 0 ? -1.F : 0.F;
    });
    for_lanes<n>([&](int lane) { mean[lane] = of_mean.follow(mean[lane], gradient[lane]); });
    update.write<T, n>(means, first, mean, WeightUpdate::of_mean);
  }

  WeightUpdate update;
  void* means;
  Decay of_direction;
  Decay of_mean;
};

/// Adafactor's last pass.
struct FactoredDescent {
  template <typename T, int n>
  WEFT_DEVICE void at(int64_t first) const {
    const Lanes<n> gradient = update.take_gradient<n>(first);
    if (update.is_skipped()) return;
    const float of_row = row_factors[first / update.width];
    const float* of_columns = column_factors + first % update.width;
    update.descend<T, n>(first,
                         [&](int lane) { return of_row * of_columns[lane] * gradient[lane]; });
  }

  WeightUpdate update;
  const float* row_factors;
  const float* column_factors;
};

/// A "row" is a span of the values, and the last may be short.
struct SumSquares {
  static constexpr int64_t span = 1 << 15;

  template <typename T, int n, typename Block>
  WEFT_DEVICE void row(const Block& block) const {
    const int64_t start = block.index * span;
    const int64_t width = size - start < span ? size - start : span;
    const auto all =
        block.template reduce<n>(width, Sums<double>{}, [&](Sums<double>& own, int64_t column) {
          const Lanes<n> x = load<float, n>(values, start + column);
          for_lanes<n>([&](int lane) { own.first += static_cast<double>(x[lane]) * x[lane]; });
        });
    block.once([&] { sums[block.index] = all.first; });
  }

  int64_t size;
  const float* values;
  double* sums;
};

}  // namespace weft::fused
