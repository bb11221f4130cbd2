#pragma once

#include <set>
#include <string>

#include "weft/kernels/kernels.h"

namespace weft {

/// What is checked as one, and replaced as one if it fails.
enum class Operation {
  matmul,
  matmul_backward,
  norm,
  rotary,
  activation,
  attention,
  cudnn_attention,
  experts,
  cross_entropy,
  lora,
  nf4,
  adamw,
  lion,
  adafactor
};
inline constexpr int operation_count = static_cast<int>(Operation::adafactor) + 1;

const char* name_of(Operation operation);

struct KernelCheck {
  Operation operation;
  double error;  ///< the largest difference from the reference, over the largest magnitude
  double tolerance;
  std::string failure;  ///< the first line of what the kernel threw; the error is then infinite

  bool passed() const { return error <= tolerance; }
};

/// For a kernel that rounds to the compute type once.
inline double tolerance_in(DType compute) { return compute == at::kBFloat16 ? 0x1p-7 : 2e-5; }

struct TrialSizes {
  int64_t tokens;
  int64_t width;  ///< even
  int64_t outputs;
  HeadSizes heads;
};

/// Small sizes that nothing divides, and ones that take a GPU's wide loads.
inline const std::vector<TrialSizes> usual_trials{{83, 70, 1003, {6, 2, 24}},
                                                  {96, 128, 1024, {6, 2, 64}}};

/// All but cuDNN's attention, which only some GPUs have.
std::set<Operation> common_operations();

/// Runs each kernel on its device, and its reference on the CPU, with the same inputs.
std::vector<KernelCheck> check_against_reference(
    const Kernels& kernels, DType compute, const std::vector<TrialSizes>& trials = usual_trials,
    const std::set<Operation>& operations = common_operations());

/// The release that this was built against.
const char* libtorch_version();

}  // namespace weft
