#pragma once

#include <cstdint>

namespace weft {

/// The curve from the peak down to the end rate.
enum class Decay { constant, linear, cosine, one_minus_sqrt };

/// A warm-up from zero, then a decay that would reach `end` one update after the last.
struct Schedule {
  Decay decay = Decay::linear;
  double peak = 0;
  double end = 0;
  int64_t warmup_steps = 0;
  int64_t total_steps = 0;
  double cycles = 0.5;  ///< of a cosine

  /// Warmup-stable-decay: the rate stays at the peak until `decay_start` updates are done. As in
  /// transformers, its warm-up starts from `end`.
  bool has_plateau = false;
  int64_t decay_start = 0;
  int64_t decay_steps = 0;
  Decay warmup = Decay::linear;  ///< followed backwards

  /// Updates count from 1. As in transformers, the first one of a warm-up has its lowest rate.
  double rate(int64_t update) const;
};

/// The updates that a setting such as `save_steps` stands for: below 1 it is a share of them all.
int64_t steps_in(double steps, int64_t total_steps);

}  // namespace weft
