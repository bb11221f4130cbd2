#pragma once

#include <cstdint>
#include <string>

namespace weft {

/// Sets this process up for training on the CPU. Call it before the first tensor is created.
void prepare_cpu(int threads);

/// Caps the resident memory of CPU tensors at `bytes`, unless the live tensors need more. Also
/// makes an allocation throw if the system would otherwise kill the process for lack of memory.
void limit_tensor_memory(int64_t bytes);

/// Pre-faults `bytes` of tensor memory. Each thread faults its own pages, which is twice as fast as
/// all threads waiting for the same page of a small tensor.
void touch_tensor_memory(int64_t bytes);

/// For background threads, which would otherwise each start a full set of OpenMP threads.
void use_one_core_in_this_thread();

/// The Highway targets that this processor runs, as a bit mask.
int64_t cpu_targets();

/// Whether the processor multiplies bfloat16 faster than float32.
bool cpu_multiplies_bfloat16();

/// The vector instructions that the CPU kernels chose, such as "AVX2" or "AVX-512".
std::string cpu_instruction_set();

/// Such as "Highway 1.4.0".
std::string cpu_library_versions();

}  // namespace weft
