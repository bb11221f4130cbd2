#pragma once

#include <map>

#include "weft/backend/backend.h"
#include "weft/data/batching.h"
#include "weft/model/decoder.h"

namespace weft {

/// Model FLOPs utilization (MFU): the model's FLOP/s divided by the sum of the devices' peaks. The
/// peak of a CPU or an unknown GPU is measured with a large matmul, in a fraction of a second.
class Utilization {
 public:
  Utilization(Decoder& decoder, const Backend& backend);

  double own_peak() const { return own_peak_; }

  /// Counts 6 FLOPs per token for each linear-layer weight that it uses, plus the
  /// causal half of attention. A shared prefix counts once.
  double of_step(const Examples& examples, const RankShare& share, const PrefixSharing& sharing,
                 double seconds, double peak_of_others);

 private:
  double flops_of(const ExampleView& example) const;
  double peak() const { return backend_.peak_flops(decoder_.kernels(), decoder_.compute_type()); }

  const Decoder& decoder_;
  const Backend& backend_;
  double own_peak_;
  double per_token_ = 0;
  double per_target_;
  std::map<const Sublayer*, int64_t> uses_;  ///< in how many layers
};

}  // namespace weft
