#pragma once

#include <functional>
#include <string>

#include "weft/kernels/cpu/targets.h"
// The order matters.
#include <ATen/Parallel.h>
#include <fmt/format.h>
#include <hwy/targets.h>
#include <oneapi/dnnl/dnnl.h>

#include "host/host_gpu.h"
#include "kernels/tensors.h"
#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cuda/cuda_kernels.h"
#include "weft/kernels/device.h"

namespace weft {

/// One way to run the tuned kernels, with its own inputs.
struct Variant {
  const Kernels& kernels;
  DType type;
  Draw draw;
};

/// Calls `check` so many times for each instruction set that this machine has, for 1, 2 and 5
/// threads, and for float32 and each way to multiply bfloat16. Then it is the turn of the GPU's
/// kernels.
inline void for_each_variant(int rounds, const std::function<void(Variant&)>& check) {
  struct Restore {
    int threads = at::get_num_threads();
    ~Restore() {
      hwy::SetSupportedTargetsForTest(0);
      at::set_num_threads(threads);
    }
  } const restore;

  const CpuKernels upcast(Bfloat16Matmuls::upcast);
  const CpuKernels native(Bfloat16Matmuls::native);
  std::vector<std::pair<const Kernels*, DType>> routes{{&cpu_kernels(), at::kFloat},
                                                       {&upcast, at::kBFloat16}};
  // With plain AVX-512, oneDNN emulates the bfloat16 instructions.
  constexpr unsigned avx512 = dnnl_cpu_isa_avx512_core;
  if ((dnnl_get_effective_cpu_isa() & avx512) == avx512)
    routes.emplace_back(&native, at::kBFloat16);

  unsigned seed = 0;
  for (const int threads : {1, 2, 5}) {
    at::set_num_threads(threads);
    hwy::SetSupportedTargetsForTest(0);
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(target);
      for (const auto& [kernels, type] : routes) {
        for (int round = 0; round < rounds; ++round) {
          SCOPED_TRACE(fmt::format("{}, {} threads, {}{}, seed {}", cpu_instruction_set(), threads,
                                   kernels == &native ? "native " : "", c10::toString(type),
                                   ++seed));
          Variant variant{*kernels, type, Draw(seed)};
          check(variant);
        }
      }
    }
  }

  at::set_num_threads(1);
  HostGpu gpu;
  const CudaKernels of_gpu(gpu);
  for (int round = 0; round < 12 * rounds; ++round) {
    const DType type = round % 2 == 0 ? at::kFloat : at::kBFloat16;
    SCOPED_TRACE(fmt::format("the GPU's programs, {}, seed {}", c10::toString(type), round));
    Variant variant{of_gpu, type, Draw(round)};
    check(variant);
  }
}

}  // namespace weft
