#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cpu/operands.h"

namespace weft {

Tensors CpuKernels::tokens_of_experts(const Tensor& chosen) const {
  expect_dims("the choice of experts", chosen, 2);
  expect_tensor("the choice of experts", chosen, chosen.sizes(), at::kBool);
  const Tensor counts = chosen.sum(0);
  return chosen.t().nonzero().select(1, 1).contiguous().split_with_sizes(
      {counts.const_data_ptr<int64_t>(), static_cast<size_t>(counts.numel())});
}

}  // namespace weft
