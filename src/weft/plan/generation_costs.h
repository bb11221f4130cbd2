#pragma once

#include "weft/plan/activations.h"

namespace weft {

/// The memory that generating takes on one rank, besides the weights.
class GenerationCosts {
 public:
  GenerationCosts(const Workload& work, const Activations& activations);

  double cache_bytes(const EngineLimits& limits) const;
  double buffer_bytes(const EngineLimits& limits) const;

  /// One sequence at a time.
  EngineLimits smallest() const;
  /// The fastest limits within that many bytes, or else the smallest.
  EngineLimits within(double room) const;

 private:
  double bytes(const EngineLimits& limits) const {
    return cache_bytes(limits) + buffer_bytes(limits);
  }

  const Workload& work_;
  const Activations& activations_;
  double token_bytes_ = 0;        ///< in all layers' caches
  double sequence_bytes_ = 0;     ///< in all layers' caches
  double layer_token_bytes_ = 0;  ///< in the largest layer's cache
  double layer_sequence_bytes_ = 0;
};

}  // namespace weft
