#include "weft/kernels/device.h"

#include "weft/kernels/cpu/targets.h"
// The order of these includes matters.
#include <omp.h>

#include <ATen/Parallel.h>
#include <hwy/targets.h>

#include "weft/base/ending.h"
#include "weft/base/error.h"
#include "weft/base/host.h"
#include "weft/kernels/cpu/arena.h"
#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/threads.h"

namespace weft {

int64_t cpu_targets() {
  static const int64_t targets = []() -> int64_t {
    const int64_t found = hwy::SupportedTargets();
    if ((found & HWY_AVX3_SPR) == 0) return found;
    // Sapphire Rapids has every instruction of the Zen 4 target, which Highway offers only on AMD.
    // With it, Intel's CPUs run the very code that is tested on AMD's.
    hwy::SetSupportedTargetsForTest(found | HWY_AVX3_ZEN4);
    return found | HWY_AVX3_ZEN4;
  }();
  return targets;
}

void prepare_cpu(int threads) {
  if (threads < 1) fail("the thread count is {}; expected at least 1", threads);
  at::set_num_threads(threads);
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

bool cpu_multiplies_bfloat16() { return (cpu_targets() & HWY_AVX3_ZEN4) != 0; }

std::string cpu_instruction_set() {
  if (best_bfloat16_unit().amx != nullptr) return "AVX-512 and AMX";
  const int64_t usable = cpu_targets() & HWY_TARGETS;
  const int64_t best = usable & -usable;  // Highway gives better targets lower bits.
  return best == HWY_AVX3 || best == HWY_AVX3_ZEN4 ? "AVX-512" : hwy::TargetName(best);
}

std::string cpu_library_versions() {
  return fmt::format("Highway {}.{}.{}", HWY_MAJOR, HWY_MINOR, HWY_PATCH);
}

MatmulUnit best_bfloat16_unit() {
  if (!cpu_multiplies_bfloat16()) return {};
  return {true, cpu_has_amx() ? multiply_with_brgemm : nullptr};
}

const Kernels& cpu_kernels() {
  static const CpuKernels kernels(best_bfloat16_unit());
  return kernels;
}

}  // namespace weft
