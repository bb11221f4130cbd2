#pragma once

#include <map>

#include "weft/data/batching.h"
#include "weft/model/decoder.h"

namespace weft {

/// Model FLOP utilization: the model's FLOP/s, over the sum of the devices' peaks. That of a CPU or
/// of an unknown card is measured on a large product, in a fraction of a second.
class Utilization {
 public:
  explicit Utilization(Decoder& decoder);

  /// Counts 6 FLOPs per weight of a product and token that passes it, and attention's causal half.
  /// A collective.
  double of_step(const Examples& examples, const Rows& rows, double seconds);

 private:
  const Decoder& decoder_;
  double own_peak_;
  double per_token_ = 0;
  double per_target_;
  std::map<const Sublayer*, int64_t> uses_;  ///< in how many layers
};

}  // namespace weft
