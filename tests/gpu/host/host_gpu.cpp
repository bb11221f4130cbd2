#include "host/host_gpu.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include "weft/base/error.h"
#include "weft/kernels/cuda/fused/launch.h"

namespace weft {
namespace {

using fused::Launch;
using fused::Thread;

/// The threads of a block, one after the other.
struct HostBlock {
  template <int n, typename Visit>
  void for_each(int64_t width, Visit visit) const {
    for (int number = 0; number < count; ++number)
      Thread{index, number, count}.for_each<n>(width, visit);
  }

  /// From the last thread to the first, since the result must not depend on the order.
  template <int n, typename Value, typename Visit>
  Value reduce(int64_t width, Value start, Visit visit) const {
    Value all = start;
    for (int number = count - 1; number >= 0; --number) {
      Value own = start;
      Thread{index, number, count}.for_each<n>(width, [&](int64_t column) { visit(own, column); });
      all = Value::join(all, own);
    }
    return all;
  }

  template <typename Visit>
  void once(Visit visit) const {
    visit();
  }

  int64_t index;
  int count;
};

template <typename Own, typename T, int n>
void run_blocks(const Launch& launch, const Own& op, fused::Mode<T, n> /*mode*/) {
  for (int64_t block = launch.blocks - 1; block >= 0; --block) {
    if constexpr (fused::IsElementwise<Own>) {
      for (int number = 0; number < launch.threads; ++number)
        Thread{block, number, launch.threads}.run_at<T, n>(op, launch.values);
    } else {
      op.template row<T, n>(HostBlock{block, launch.threads});
    }
  }
}

/// A column-major matrix.
Tensor blas_matrix(const void* values, int rows, int columns, int stride, DType type) {
  if (stride < rows) fail("cuBLAS refuses a leading dimension of {} for {} rows", stride, rows);
  return at::from_blob(const_cast<void*>(values), {rows, columns}, {1, stride}, type);
}

Tensor operand(const Gemm::Factor& factor, int rows, int columns, DType type) {
  if (factor.is_transposed) std::swap(rows, columns);
  const Tensor stored = blas_matrix(factor.values, rows, columns, factor.stride, type);
  return (factor.is_transposed ? stored.t() : stored).to(at::kFloat);
}

}  // namespace

void HostGpu::run(const Launch& launch) {
  if (launch.blocks < 1 || launch.blocks > INT32_MAX || launch.threads < 1 ||
      launch.threads > fused::most_threads || launch.threads % fused::warp_threads != 0) {
    fail("CUDA refuses {} blocks of {} threads", launch.blocks, launch.threads);
  }
  fused::with_types(launch, [&](const auto& op, auto mode) { run_blocks(launch, op, mode); });
}

void HostGpu::multiply(const Gemm& gemm) {
  if (gemm.factor_type != at::kFloat && !info_.has_bfloat16()) fail("cuBLAS has no bfloat16 here");
  const Tensor matmul = operand(gemm.a, gemm.m, gemm.k, gemm.factor_type)
                            .mm(operand(gemm.b, gemm.k, gemm.n, gemm.factor_type))
                            .mul_(gemm.alpha);
  const Tensor result = blas_matrix(gemm.c, gemm.m, gemm.n, gemm.c_stride, gemm.result_type);
  result.copy_(gemm.beta == 0 ? matmul : matmul.add(result, gemm.beta));
}

Tensor HostGpu::pinned_bytes(int64_t bytes) { return at::empty({bytes}, at::kByte); }

}  // namespace weft
