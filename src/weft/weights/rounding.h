#pragma once

#include "weft/model/weight.h"

namespace weft {

/// Rounds each value, in place, to one of its two neighbours in `type` (float16 or bfloat16), with
/// odds that leave its expectation unchanged. Fine-tuning moves most weights by less than half the
/// gap between them, so rounding to the nearest would put them back where they started.
/// The result depends on the seed and the tensor's name, but not on the mesh.
void round_stochastically(const Parameter& parameter, DType type, uint64_t seed);

/// Tells float32 values that were fine-tuned from a 16-bit type, and still lie close to its values,
/// from those that lie anywhere between them, for which rounding to the nearest is best.
class RoundingEvidence {
 public:
  explicit RoundingEvidence(DType type) : type_(type) {}

  void add(std::span<const float> values);
  bool shows_fine_tuning() const;

 private:
  /// Of the cosine of each value's place between its two neighbours, as an angle.
  struct Sum {
    double cosines = 0;
    int64_t count = 0;
  };

  DType type_;
  std::map<int, Sum> by_exponent_;  ///< the gap between neighbours differs with that
};

}  // namespace weft
