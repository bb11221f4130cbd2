// The CUDA side of the fused kernels: thread indexing and block-wide reductions. Keep this file
// plain C++, without <<<…>>>: tests/gpu/threads runs it on the host.

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_runtime.h>

#include "weft/kernels/cuda/native/launch_kernel.h"

namespace weft {
namespace {

using namespace fused;
namespace groups = cooperative_groups;

struct Block : Thread {
  template <int n, typename Value, typename Visit>
  WEFT_DEVICE Value reduce(int64_t width, Value own, Visit visit) const {
    for_each<n>(width, [&](int64_t column) { visit(own, column); });
    const auto warp = groups::tiled_partition<warp_threads>(groups::this_thread_block());
    own = groups::reduce(warp, own, [](Value a, Value b) { return Value::join(a, b); });

    __shared__ Value of_warps[most_threads / warp_threads];
    __syncthreads();  // The last call's values may still be being read.
    if (number % warp_threads == 0) of_warps[number / warp_threads] = own;
    __syncthreads();
    Value all = of_warps[0];
    for (int other = 1; other < count / warp_threads; ++other) {
      all = Value::join(all, of_warps[other]);
    }
    return all;
  }

  template <typename Visit>
  WEFT_DEVICE void once(Visit visit) const {
    if (number == 0) visit();
  }
};

template <typename T, int n, typename Own>
__global__ void __launch_bounds__(most_threads) fused_kernel(const Own op, int64_t values) {
  const Block block{{blockIdx.x, static_cast<int>(threadIdx.x), static_cast<int>(blockDim.x)}};
  if constexpr (IsElementwise<Own>) {
    block.run_at<T, n>(op, values);
  } else {
    op.template row<T, n>(block);
  }
}

struct Start {
  template <typename Own, typename T, int n>
  void operator()(const Own& op, Mode<T, n> /*mode*/) const {
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(static_cast<unsigned>(launch.blocks));
    config.blockDim = dim3(static_cast<unsigned>(launch.threads));
    config.stream = stream;
    cudaLaunchKernelEx(&config, fused_kernel<T, n, Own>, op, launch.values);
  }

  const Launch& launch;
  cudaStream_t stream;
};

}  // namespace

cudaError_t launch_kernel(const Launch& launch, cudaStream_t stream) {
  with_types(launch, Start{launch, stream});
  return cudaGetLastError();
}

}  // namespace weft
