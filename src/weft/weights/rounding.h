#pragma once

#include "weft/model/weight.h"

namespace weft {

/// Rounds each value in place to one of its two neighbours in `type` (float16 or bfloat16), with
/// probabilities that preserve its expected value. Fine-tuning moves most weights by less than half
/// the gap between neighbours, so rounding to nearest would undo the training.
/// The result depends on the seed and the tensor's name, but not on the mesh.
void round_stochastically(const Parameter& parameter, DType type, uint64_t seed);

/// Detects float32 values that were fine-tuned from a 16-bit dtype: they still lie close to values
/// of that dtype. Other float32 values lie anywhere in between, and are best rounded to nearest.
class RoundingEvidence {
 public:
  explicit RoundingEvidence(DType type) : type_(type) {}

  void add(std::span<const float> values);
  bool shows_fine_tuning() const;

 private:
  /// Each value's position between its two neighbours is mapped to an angle. This sums the cosines.
  struct Sum {
    double cosines = 0;
    int64_t count = 0;
  };

  DType type_;
  std::map<int, Sum> by_exponent_;  ///< the gap between neighbours depends on the exponent
};

}  // namespace weft
