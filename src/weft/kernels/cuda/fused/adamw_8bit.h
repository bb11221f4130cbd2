#pragma once

#include "weft/kernels/constants.h"
#include "weft/kernels/cuda/fused/optimizer.h"

namespace weft::fused {

WEFT_DEVICE float level_of(const adam8::Levels& levels, float number) {
  // A decade's levels are from `count` to twice that in this numbering.
  const float shifted = number + levels.decades[0].count - 1;
  adam8::Levels::Decade own = levels.decades[0];
  for_lanes<adam8::Levels::size>([&](int decade) {
    if (shifted >= levels.decades[decade].count) own = levels.decades[decade];
  });
  const float level = own.unit * ((shifted - own.count + 0.5F) / own.count * 0.9F + 0.1F);
  return number > 0 ? fminf(level, 1) : 0;
}

/// The number of the level nearest to x, which is from 0 to 1.
WEFT_DEVICE float nearest_level(const adam8::Levels& levels, float x) {
  adam8::Levels::Decade own = levels.decades[0];
  if (x <= own.start) return 0;
  for_lanes<adam8::Levels::size>([&](int decade) {
    if (x > levels.decades[decade].start) own = levels.decades[decade];
  });
  const float place = (x * own.inverse_unit - 0.1F) * own.count * (1 / 0.9F);
  return fminf(fmaxf(floorf(place), 0), own.count - 1) + own.count - levels.decades[0].count + 1;
}

/// See `Adam8BitState`. A "row" is this shard's part of one quantization block. The first pass
/// finds the new absmax, and the second computes the moments again to round them.
struct AdamW8Bit {
  struct Absmax {
    WEFT_DEVICE static Absmax join(const Absmax& a, const Absmax& b) {
      return {fmaxf(a.mean, b.mean), fmaxf(a.variance, b.variance)};
    }

    float mean;
    float variance;
  };

  template <int n>
  struct Moments {
    Lanes<n> mean;
    Lanes<n> variance;
  };

  template <int n>
  WEFT_DEVICE Moments<n> next_moments(int64_t first, Absmax before,
                                      const Lanes<n>& gradient) const {
    Moments<n> own;
    for_lanes<n>([&](int lane) {
      const auto number = static_cast<float>(means[first + lane] - adam8::zero_mean);
      own.mean[lane] = copysignf(level_of(mean_levels, fabsf(number)), number) * before.mean;
      own.variance[lane] = level_of(variance_levels, variances[first + lane]) * before.variance;
    });
    rule.follow(own.mean, own.variance, gradient);
    return own;
  }

  template <int n>
  WEFT_DEVICE void store_moments(int64_t first, const Moments<n>& own, Absmax after) const {
    const float over_mean = 1 / fmaxf(after.mean, adam8::least_absmax);
    const float over_variance = 1 / fmaxf(after.variance, adam8::least_absmax);
    for_lanes<n>([&](int lane) {
      const float mean = own.mean[lane] * over_mean;
      const float variance = own.variance[lane] * over_variance;
      const float number = copysignf(nearest_level(mean_levels, fabsf(mean)), mean);
      means[first + lane] = static_cast<uint8_t>(fmaxf(number + adam8::zero_mean, 0));
      variances[first + lane] = static_cast<uint8_t>(
          fmaxf(nearest_level(variance_levels, variance), variance > 0 ? 1.F : 0.F));
    });
  }

  template <typename T, int n, typename Block>
  WEFT_DEVICE void row(const Block& block) const {
    const int64_t matrix_row = block.index / own_blocks;
    const int64_t number = update.first_column / adam8::block_values + block.index % own_blocks;
    const int64_t left = number * adam8::block_values - update.first_column;
    const int64_t right = left + adam8::block_values;
    const int64_t begin = left > 0 ? left : 0;
    const int64_t width = (right < update.width ? right : update.width) - begin;
    const int64_t start = matrix_row * update.width + begin;
    const int64_t place = matrix_row * all_blocks + number;

    const Absmax before = absmax[place];
    Absmax after = block.template reduce<n>(width, Absmax{}, [&](Absmax& most, int64_t column) {
      const int64_t first = start + column;
      const Moments<n> own = next_moments<n>(first, before, update.scaled_gradient<n>(first));
      for_lanes<n>([&](int lane) {
        most = Absmax::join(most, {fabsf(own.mean[lane]), own.variance[lane]});
      });
    });
    if (only_measures) {
      block.once([&] { next_absmax[place] = after; });
      return;
    }
    if (next_absmax != nullptr) after = next_absmax[place];
    block.template for_each<n>(width, [&](int64_t column) {
      const int64_t first = start + column;
      const Moments<n> own = next_moments<n>(first, before, update.take_gradient<n>(first));
      if (update.is_skipped()) return;
      rule.descend<T, n>(update, first, own.mean, own.variance);
      store_moments(first, own, after);
    });
    if (!update.is_skipped()) block.once([&] { absmax[place] = after; });
  }

  WeightUpdate update;
  uint8_t* means;
  uint8_t* variances;
  Absmax* absmax;
  Absmax* next_absmax;
  bool only_measures;
  int64_t own_blocks;  ///< in a row of this shard
  int64_t all_blocks;  ///< in a whole row
  AdamRule rule;
  adam8::Levels mean_levels;  // Device code cannot take the constants' addresses.
  adam8::Levels variance_levels;
};

}  // namespace weft::fused
