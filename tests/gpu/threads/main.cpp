// Checks the GPU's kernels against their references, with launch_kernel.cu itself launching them on
// host threads. Prints a line for each operation, and one for each fused kernel that never ran.

#include <ATen/Parallel.h>
#include <fmt/format.h>

#include "host/host_gpu.h"
#include "weft/base/error.h"
#include "weft/kernels/cuda/cuda_kernels.h"
#include "weft/kernels/cuda/native/launch_kernel.h"

namespace weft {
namespace {

class ThreadedGpu final : public HostGpu {
 public:
  void run(const fused::Launch& launch) override {
    has_run[launch.op.index()] = true;
    if (launch_kernel(launch, nullptr) != cudaSuccess) fail("CUDA refuses the launch");
  }

  std::array<bool, std::variant_size_v<fused::FusedKernel>> has_run{};
};

int check_on_threads() {
  // ThreadSanitizer cannot see how libtorch's own threads wait for each other.
  at::set_num_threads(1);
  ThreadedGpu gpu;
  std::set<Operation> operations = common_operations();
  operations.erase(Operation::attention);  // It has no fused kernel.
  // Rows of three warps: one value at a time, and eight.
  const std::vector<TrialSizes> trials{{3, 70, 75, {2, 1, 8}}, {2, 520, 520, {2, 1, 8}}};
  bool all_pass = true;
  for (const DType type : {at::kFloat, at::kBFloat16}) {
    for (const KernelCheck& check :
         check_against_reference(CudaKernels(gpu), type, trials, operations)) {
      fmt::print("{}, {}: {} {}\n", name_of(check.operation), c10::toString(type),
                 check.passed() ? "ok" : "WRONG", check.failure);
      all_pass &= check.passed();
    }
  }
  for (size_t index = 0; index < gpu.has_run.size(); ++index) {
    if (!gpu.has_run[index]) fmt::print("program {} never ran\n", index);
    all_pass &= gpu.has_run[index];
  }
  return all_pass ? 0 : 1;
}

}  // namespace
}  // namespace weft

int main() { return weft::check_on_threads(); }
