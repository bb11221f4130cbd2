#pragma once

#include <cstdint>

namespace weft {

enum class Decay { constant, linear, cosine };

/// A warm-up from zero, then a decay that would reach `end` one update after the last.
struct Schedule {
  Decay decay;
  double peak;
  double end;
  int64_t warmup_updates;
  int64_t updates;

  /// Updates count from 1. As in transformers, the first one of a warm-up has the rate 0.
  double rate(int64_t update) const;
};

}  // namespace weft
