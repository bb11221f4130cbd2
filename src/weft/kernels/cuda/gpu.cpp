#include "weft/kernels/cuda/gpu.h"

#include <ATen/Context.h>

#include "weft/base/error.h"

namespace weft {
namespace {

const GpuDriver* replaced_driver = nullptr;

/// Never destroyed: CUDA may have shut down by the time that would happen.
Gpu* claimed_gpu = nullptr;

const GpuDriver::Survey& survey_once() {
  static const GpuDriver::Survey survey =
      gpu_driver() != nullptr
          ? gpu_driver()->survey()
          : GpuDriver::Survey{.trouble =
                                  "this weft was built without CUDA.\nStart it with "
                                  "`WEFT_BACKEND=cuda ./run …`, or pass --device cpu."};
  return survey;
}

}  // namespace

// native/ has the real one, which the linker prefers where it is built.
[[gnu::weak]] const GpuDriver* native_gpu_driver() { return nullptr; }

const GpuDriver* gpu_driver() {
  return replaced_driver != nullptr ? replaced_driver : native_gpu_driver();
}

void replace_gpu_driver(const GpuDriver& driver) { replaced_driver = &driver; }

bool is_built_for_gpus() { return gpu_driver() != nullptr; }

const std::vector<GpuInfo>& visible_gpus() { return survey_once().gpus; }

std::string why_no_gpus() { return survey_once().trouble; }

bool has_unusable_gpus() { return survey_once().is_driver_at_fault; }

Gpu& claim_gpu(int index) {
  if (claimed_gpu != nullptr) fail("this process has claimed a GPU already.");
  if (index >= std::ssize(visible_gpus())) fail("there is no GPU {}: {}", index, why_no_gpus());
  // NVIDIA's containers set TORCH_ALLOW_TF32_CUBLAS_OVERRIDE, which would round libtorch's float32
  // matmuls to 10 bits.
  at::globalContext().setAllowTF32CuBLAS(false);
  claimed_gpu = gpu_driver()->open(index).release();
  return *claimed_gpu;
}

Gpu* own_gpu() { return claimed_gpu; }

}  // namespace weft
