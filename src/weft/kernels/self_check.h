#pragma once

#include <set>
#include <string>

#include "weft/kernels/kernels.h"

namespace weft {

/// A group of kernels that is checked together, and replaced together if the check fails.
enum class Operation {
  matmul,
  matmul_backward,
  norm,
  rotary,
  activation,
  attention,
  cudnn_attention,
  paged_attention,
  sampling,
  recurrence,
  experts,
  cross_entropy,
  lora,
  nf4,
  adamw,
  adamw_8bit,
  muon,
  lion,
  adafactor
};
inline constexpr int operation_count = static_cast<int>(Operation::adafactor) + 1;

const char* name_of(Operation operation);

struct KernelCheck {
  Operation operation;
  double error;  ///< max |actual - reference| / max |reference|
  double tolerance;
  std::string failure;  ///< first line of the kernel's exception, if any; `error` is then infinite

  bool passed() const { return error <= tolerance; }
};

/// The tolerance for a kernel that rounds to the compute dtype once.
inline double tolerance_in(DType compute) { return compute == at::kBFloat16 ? 0x1p-7 : 2e-5; }

struct TrialSizes {
  int64_t tokens;
  int64_t width;  ///< even
  int64_t outputs;
  HeadSizes heads;
};

/// One set of small, awkward sizes, and one that is aligned for a GPU's vectorized loads.
inline const std::vector<TrialSizes> usual_trials{{83, 70, 1003, {6, 2, 24}},
                                                  {96, 128, 1024, {6, 2, 64}}};

/// All but cuDNN's attention, which only some GPUs have.
std::set<Operation> common_operations();

/// Runs each kernel on its device, and its reference on the CPU, with the same inputs.
std::vector<KernelCheck> check_against_reference(
    const Kernels& kernels, DType compute, const std::vector<TrialSizes>& trials = usual_trials,
    const std::set<Operation>& operations = common_operations());

/// The libtorch version that weft was built against.
const char* libtorch_version();

}  // namespace weft
