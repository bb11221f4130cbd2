#pragma once

#include <string>

#include "weft/kernels/kernels.h"

namespace weft {

/// What is checked as one, and replaced as one if it fails.
enum class Operation {
  product,
  product_backward,
  norm,
  rotary,
  activation,
  attention,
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
  std::string failure;  ///< what the kernel threw, if anything; the error is then infinite

  bool passed() const { return error <= tolerance; }
};

/// For a kernel that rounds to the compute type once.
inline double tolerance_in(DType compute) { return compute == at::kBFloat16 ? 0x1p-7 : 2e-5; }

struct TrialSizes {
  int64_t tokens;
  int64_t width;  ///< even
  int64_t outputs;
  int64_t head_dim;
};

/// Small sizes that nothing divides, and ones that take a GPU's wide loads.
inline const std::vector<TrialSizes> usual_trials{{83, 70, 1003, 24}, {96, 128, 1024, 64}};

/// Runs each kernel on its device, and its reference on the CPU, with the same inputs.
std::vector<KernelCheck> check_against_reference(
    const Kernels& kernels, DType compute, const std::vector<TrialSizes>& trials = usual_trials);

/// The release that this was built against.
const char* libtorch_version();

}  // namespace weft
