#include <ATen/ops/_grouped_mm.h>

#include "weft/base/profile.h"
#include "weft/kernels/cuda/cuda_kernels.h"

namespace weft {

Tensors CudaKernels::tokens_of_experts(const Tensor& chosen) const {
  const Profile::Section section("routing");
  if (lacks(Operation::experts)) return ReferenceKernels::tokens_of_experts(chosen);
  const Tensor order = chosen.t().logical_not().to(at::kByte).argsort(/*stable=*/true, 1, false);
  const Tensor counts = chosen.sum(0).cpu();
  Tensors lists;
  for (int64_t expert = 0; expert < chosen.size(1); ++expert) {
    lists.push_back(order[expert].narrow(0, 0, counts[expert].item<int64_t>()).contiguous());
  }
  return lists;
}

// Elsewhere libtorch reads the group sizes on the host and loops, which the reference does too.
bool CudaKernels::has_grouped_mm(const Tensor& x, const Tensor& weights) const {
  constexpr int64_t alignment = 8;  // 16 bytes
  constexpr int64_t most_groups = 1023;
  const int generation = gpu_.info().capability / 10;
  return !lacks(Operation::experts) && (generation == 9 || generation == 10) &&
         x.scalar_type() == at::kBFloat16 && x.size(0) > 1 && weights.numel() > 0 &&
         weights.size(0) <= most_groups && weights.size(1) % alignment == 0 &&
         weights.size(2) % alignment == 0;
}

Tensor CudaKernels::grouped_linear(const Tensor& x, const Tensor& weights,
                                   const RowGroups& groups) const {
  const Profile::Section section("grouped matmul");
  if (!has_grouped_mm(x, weights)) return ReferenceKernels::grouped_linear(x, weights, groups);
  return at::_grouped_mm(x, weights.mT(), groups.ends());
}

void CudaKernels::grouped_linear_backward_weight(const Tensor& gradient, const Tensor& x,
                                                 const RowGroups& groups,
                                                 const Tensor& weights_gradient) const {
  const Profile::Section section("grouped matmul, weight gradient");
  if (!has_grouped_mm(x, weights_gradient)) {
    ReferenceKernels::grouped_linear_backward_weight(gradient, x, groups, weights_gradient);
    return;
  }
  // libtorch does not promise to write the result of a group without rows.
  const Tensor& ends = groups.ends();
  const Tensor is_empty = ends.diff(1, 0, ends.new_zeros({1})).eq(0).view({-1, 1, 1});
  weights_gradient.add_(at::_grouped_mm(gradient.t(), x, ends).masked_fill_(is_empty, 0));
}

}  // namespace weft
