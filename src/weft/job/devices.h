#pragma once

#include "weft/job/job.h"
#include "weft/launch/cluster_hardware.h"

// What differs between a job on the CPU, on GPUs and on TPUs, once each rank has claimed its own.

namespace weft {

/// Resolves `auto`. GPUs that have no bfloat16 get float32 whatever was asked for, with a warning.
void resolve_dtype(Settings& settings, bool all_multiply_bfloat16);

/// Sets this process up to compute, and checks an accelerator's kernels. All ranks take part.
const Kernels& prepare_kernels(const Job& job, const Mesh& mesh, int threads);

/// The most that this process has had where it computes.
int64_t peak_device_bytes();

/// Such as "the CPU (AVX2)" or "2 GPUs (NVIDIA L4)".
std::string describe_devices(const ClusterHardware& hardware, int ranks);

/// The start-up lines on a device that is not the fastest at hand, or not used at its fastest.
void summarize_devices(const Settings& settings, const ClusterHardware& hardware);

}  // namespace weft
