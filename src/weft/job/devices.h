#pragma once

#include "weft/job/job.h"
#include "weft/launch/cluster_hardware.h"

// The parts of a job that differ between CPU, GPU and TPU. Each rank has already claimed its
// device.

namespace weft {

/// Resolves `dtype` auto. GPUs without bfloat16 always get float32, with a warning if bfloat16 was
/// requested.
void resolve_dtype(Settings& settings, bool all_multiply_bfloat16);

/// Collective. Sets this process up to compute, and runs an accelerator's kernel self-checks.
const Kernels& prepare_kernels(const Job& job, const Mesh& mesh, int threads);

/// This process's peak memory use on its compute device.
int64_t peak_device_bytes();

/// Such as "the CPU (AVX2)" or "2 GPUs (NVIDIA L4)".
std::string describe_devices(const ClusterHardware& hardware, int ranks);

/// Prints the start-up summary's notes on devices that are unused, slow, or not used at full speed.
void summarize_devices(const Settings& settings, const ClusterHardware& hardware);

}  // namespace weft
