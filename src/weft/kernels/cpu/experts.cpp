#define HWY_TARGET_INCLUDE "weft/kernels/cpu/experts.cpp"

#include "weft/base/error.h"
#include "weft/base/profile.h"
#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/simd.h"
#include "weft/kernels/cpu/thin_matmul.h"
#include "weft/kernels/cpu/threads.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {
namespace {

void add_rows(Range tokens, const Tensor& x, const Tensor& indices, const Tensor& result) {
  const int64_t width = x.size(1);
  const Row all(x);
  const Row sums(result);
  const int64_t terms = indices.size(1);
  const auto* first = indices.const_data_ptr<int64_t>();
  for (int64_t token = tokens.begin; token < tokens.end; ++token) {
    const Row sum = sums.part(token * width, width);
    for (int64_t i = 0; i < width; i += lanes) {
      Vector total = splat(0);
      for (const int64_t row : std::span(first + token * terms, terms))
        total += all.part(row * width, width).load(i);
      sum.store(i, total);
    }
  }
}

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {
namespace {

HWY_EXPORT(add_rows);

/// Checks the operands, and returns the compute dtype.
DType expect_groups(const Tensor& x, const Tensor& weights, const RowGroups& groups) {
  expect_dims("the experts' weights", weights, 3);
  const DType compute = expect_compute_type("the experts' input", x.scalar_type());
  expect_tensor("the groups' ends", groups.ends(), {weights.size(0)}, at::kInt);
  expect_tensor("the experts' input", x, {groups.ranges().back().end, weights.size(2)}, compute);
  expect_tensor("an expert's weight", weights[0], weights.sizes().slice(1),
                expect_compute_type("the experts' weights", weights.scalar_type()),
                Strides::contiguous_or_transposed);
  return compute;
}

}  // namespace

Tensors CpuKernels::tokens_of_experts(const Tensor& chosen) const {
  const Profile::Section section("routing");
  Tensors lists;
  for (const Tensor& of_expert : chosen.t().contiguous().unbind())
    lists.push_back(of_expert.nonzero().flatten());
  return lists;
}

Tensor CpuKernels::grouped_linear(const Tensor& x, const Tensor& weights,
                                  const RowGroups& groups) const {
  const Profile::Section section("grouped matmul");
  const DType compute = expect_groups(x, weights, groups);
  Tensor result = uninitialized({x.size(0), weights.size(1)}, compute);
  std::vector<Matmul> matmuls;
  int64_t group = -1;
  for (const Range rows : groups.ranges()) {
    ++group;
    if (rows.empty()) continue;
    matmuls.push_back({unit_for(compute), Matrix::of(x).some_rows(rows),
                       Matrix::of(weights[group]).t(), Matrix::of(result).some_rows(rows)});
  }
  decodes() ? multiply_thin(matmuls) : multiply(matmuls);
  return result;
}

void CpuKernels::grouped_linear_backward_weight(const Tensor& gradient, const Tensor& x,
                                                const RowGroups& groups,
                                                const Tensor& weights_gradient) const {
  const Profile::Section section("grouped matmul, weight gradient");
  const DType compute = expect_groups(x, weights_gradient, groups);
  expect_tensor("the experts' gradient", gradient, {x.size(0), weights_gradient.size(1)}, compute);
  expect_tensor("the gradient of the experts' weights", weights_gradient, weights_gradient.sizes(),
                at::kFloat, Strides::any);
  std::vector<Matmul> matmuls;
  int64_t group = 0;
  for (const Range rows : groups.ranges()) {
    const Matrix sums = Matrix::of(weights_gradient[group++]);
    if (rows.empty()) continue;
    matmuls.push_back({unit_for(compute), Matrix::of(gradient).some_rows(rows).t(),
                       Matrix::of(x).some_rows(rows), sums, /*accumulate=*/true});
  }
  multiply(matmuls);
}

Tensor CpuKernels::sum_rows(const Tensor& x, const Tensor& indices) const {
  const Profile::Section section("routing");
  expect_dims("the rows to sum", x, 2);
  expect_dims("the rows' indices", indices, 2);
  const DType compute = expect_compute_type("the rows to sum", x.scalar_type());
  expect_tensor("the rows to sum", x, x.sizes(), compute);
  expect_tensor("the rows' indices", indices, indices.sizes(), at::kLong);
  for (const int64_t row : std::span(indices.const_data_ptr<int64_t>(), indices.numel())) {
    if (row < 0 || row >= x.size(0)) fail("row {} is outside the {} rows to sum", row, x.size(0));
  }
  Tensor result = uninitialized({indices.size(0), x.size(1)}, compute);
  for_each_range(indices.size(0), indices.size(1) * x.size(1),
                 [&](Range tokens) { HWY_DYNAMIC_DISPATCH(add_rows)(tokens, x, indices, result); });
  return result;
}

}  // namespace weft
#endif
