#pragma once

#include <cuda_runtime_api.h>

template <typename Kernel, typename... Arguments>
// NOLINTNEXTLINE(readability-identifier-naming)
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, Kernel kernel,
                               const Arguments&... arguments) {
  static_assert((sizeof(Arguments) + ...) <= 4096, "CUDA limits the size of a kernel's arguments");
  return weft::threads::run_grid(*config, [&] { kernel(arguments...); });
}
