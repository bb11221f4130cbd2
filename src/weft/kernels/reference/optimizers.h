#pragma once

#include "weft/kernels/kernels.h"

namespace weft {

/// The part of the reference kernels that updates weights.
class ReferenceOptimizers : public Kernels {
 public:
  Tensor sum_of_squares(const Tensor& x) const override;
  void adamw(const AdamState& state, const AdamStep& step) const override;
};

}  // namespace weft
