#include "weft/kernels/device.h"

#include "weft/kernels/cpu/targets.h"
// The order of these includes matters.
#include <omp.h>

#include <ATen/Parallel.h>
#include <hwy/targets.h>
#include <oneapi/dnnl/dnnl.h>

#include "weft/base/ending.h"
#include "weft/base/error.h"
#include "weft/base/host.h"
#include "weft/kernels/cpu/arena.h"
#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/threads.h"

namespace weft {

void prepare_cpu(int threads) {
  if (threads < 1) fail("the thread count is {}; expected at least 1", threads);
  at::set_num_threads(threads);  // Also applies to oneDNN, which shares ATen's OpenMP runtime.
  forget_openmp_registration();
  install_arena();
}

void limit_tensor_memory(int64_t bytes) {
  shared_arena().limit(std::max<int64_t>(bytes, 0), obtainable_memory_bytes);
}

void touch_tensor_memory(int64_t bytes) {
  constexpr int64_t page = 4096;
  const Tensor block = uninitialized({bytes}, at::kByte);
  auto* start = block.data_ptr<uint8_t>();
  for_each_range(bytes / page, page, [&](Range pages) {
    for (int64_t index = pages.begin; index < pages.end; ++index) start[index * page] = 0;
  });
}

void use_one_core_in_this_thread() {
  // A thread's first operation resets its thread count, once in this library and once in libtorch.
  // Trigger both resets before setting the count.
  at::internal::lazy_init_num_threads();
  at::get_num_threads();
  omp_set_num_threads(1);
}

bool cpu_multiplies_bfloat16() {
  // A oneDNN instruction set is a bit mask that includes the bits of its subsets.
  constexpr unsigned needed = dnnl_cpu_isa_avx512_core_bf16;
  return (dnnl_get_effective_cpu_isa() & needed) == needed;
}

std::string cpu_instruction_set() {
  const int64_t best = hwy::SupportedAndGeneratedTargets().front();
  return best == HWY_AVX3 || best == HWY_AVX3_ZEN4 ? "AVX-512" : hwy::TargetName(best);
}

std::string cpu_library_versions() {
  const dnnl_version_t& dnnl = *dnnl_version();
  return fmt::format("oneDNN {}.{}.{}, Highway {}.{}.{}", dnnl.major, dnnl.minor, dnnl.patch,
                     HWY_MAJOR, HWY_MINOR, HWY_PATCH);
}

const Kernels& cpu_kernels() {
  static const CpuKernels kernels(cpu_multiplies_bfloat16() ? Bfloat16Matmuls::native
                                                            : Bfloat16Matmuls::upcast);
  return kernels;
}

}  // namespace weft
