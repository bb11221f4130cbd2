#include <cuda_runtime_api.h>
#include <deque>
#include <thread>
#include <utility>
#include <vector>

namespace weft::threads {
namespace {

struct RunningBlock {
  explicit RunningBlock(unsigned threads)
      : barrier(threads), end(threads), warps((threads + warp_size - 1) / warp_size) {}

  std::barrier<> barrier;
  std::barrier<> end;
  std::deque<Warp> warps;
};

thread_local RunningBlock* own_block = nullptr;
cudaError_t last_error = cudaSuccess;

}  // namespace

Warp& own_warp() { return own_block->warps[threadIdx.x / warp_size]; }

cudaError_t run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& kernel) {
  const unsigned count = config.blockDim.x;
  if (config.gridDim.x == 0 || count == 0 || count > 1024)
    return last_error = cudaErrorInvalidConfiguration;
  RunningBlock block(count);
  std::vector<std::jthread> all;
  all.reserve(count);
  for (unsigned number = 0; number < count; ++number) {
    all.emplace_back([&, number] {
      own_block = &block;
      threadIdx.x = number;
      blockDim.x = count;
      for (blockIdx.x = 0; blockIdx.x < config.gridDim.x; ++blockIdx.x) {
        kernel();
        block.end.arrive_and_wait();
      }
    });
  }
  return cudaSuccess;
}

}  // namespace weft::threads

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier)
void __syncthreads() { weft::threads::own_block->barrier.arrive_and_wait(); }

cudaError_t cudaGetLastError() { return std::exchange(weft::threads::last_error, cudaSuccess); }
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
