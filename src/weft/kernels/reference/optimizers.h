#pragma once

#include "weft/kernels/kernels.h"

namespace weft {

/// The mix() hash of constants.h, on an int64 tensor that holds 32-bit values.
Tensor mix_bits(const Tensor& bits);

/// The part of the reference kernels that updates weights.
class ReferenceOptimizers : public Kernels {
 public:
  Tensor sum_of_squares(const Tensor& x) const override;
  void adamw(const AdamState& state, const AdamStep& step) const override;
  void adamw_8bit(const Adam8BitState& state, const AdamStep& step) const override;
  void nesterov(const Tensor& gradient, const Tensor& mean,
                const MomentumStep& step) const override;
  void lion(const LionState& state, const LionStep& step) const override;
  RowsAndColumns row_and_column_squares(const Tensor& gradient, const Tensor& scale) const override;
  Tensor squares_of_direction(const Tensor& gradient, const RowsAndColumns& factors) const override;
  void descend(const Tensor& weight, const Tensor& gradient, const RowsAndColumns& factors,
               const FactoredStep& step) const override;
};

}  // namespace weft
