#pragma once

#include <cstdint>
#include <string>

namespace weft {

/// Sets this process up for training on the CPU with that many threads. Call it before the first
/// tensor is made.
void prepare_cpu(int threads);

/// From now on, tensors keep no more memory resident than that, or than those that are live need.
/// And where the system is about to kill the process for more, making a tensor throws instead.
void limit_tensor_memory(int64_t bytes);

/// Has the system hand over so much memory for the tensors to come. The threads share that out by
/// pages, which is twice as fast as when they all wait for the same page of a small tensor.
void touch_tensor_memory(int64_t bytes);

/// For a thread that works beside the main one, and would otherwise start as many of its own.
void use_one_core_in_this_thread();

/// Whether the processor multiplies bfloat16 faster than float32.
bool cpu_multiplies_bfloat16();

/// The vector instructions that the CPU kernels chose, such as "AVX2" or "AVX-512".
std::string cpu_instruction_set();

/// Such as "oneDNN 3.13.0, Highway 1.4.0".
std::string cpu_library_versions();

}  // namespace weft
