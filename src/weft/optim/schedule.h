#pragma once

#include <cstdint>

namespace weft {

/// The shape of the decay from the peak learning rate to the final one.
enum class Decay { constant, linear, cosine, one_minus_sqrt };

/// A learning-rate schedule: a warm-up from zero, then a decay that would reach `end` one step
/// after the last.
struct Schedule {
  Decay decay = Decay::linear;
  double peak = 0;
  double end = 0;
  int64_t warmup_steps = 0;
  int64_t total_steps = 0;
  double cycles = 0.5;  ///< for the cosine decay

  /// Warmup-stable-decay: the rate stays at the peak until `decay_start` steps are done. As in
  /// transformers, the warm-up then starts from `end`.
  bool has_plateau = false;
  int64_t decay_start = 0;
  int64_t decay_steps = 0;
  Decay warmup = Decay::linear;  ///< with `has_plateau`: the warm-up is this curve, reversed

  /// Steps count from 1. As in transformers, the first warm-up step has the lowest rate.
  double rate(int64_t update) const;
};

/// Converts a setting such as `save_steps` to a step count. Below 1, it is a fraction of the total.
int64_t steps_in(double steps, int64_t total_steps);

}  // namespace weft
