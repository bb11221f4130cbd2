#pragma once

// What launch_kernel.cu uses of CUDA, with a host thread for each thread of a block.

#include <array>
#include <barrier>
#include <functional>

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier): the names are CUDA's
#define __global__
#define __launch_bounds__(threads)
#define __shared__ static  // Blocks run one after the other.

enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration };
using cudaStream_t = struct CUstream_st*;

struct dim3 {
  dim3() = default;
  explicit dim3(unsigned size) : x(size) {}

  unsigned x = 1;
};

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  cudaStream_t stream;
};

inline thread_local dim3 blockIdx;
inline thread_local dim3 threadIdx;
inline thread_local dim3 blockDim;

void __syncthreads();
cudaError_t cudaGetLastError();
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)

namespace weft::threads {

inline constexpr int warp_size = 32;

/// Where a warp's threads hand each other values.
struct Warp {
  std::barrier<> barrier{warp_size};
  std::array<const void*, warp_size> values{};
};

Warp& own_warp();

/// Returns once every thread of every block has called `kernel`.
cudaError_t run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& kernel);

}  // namespace weft::threads
