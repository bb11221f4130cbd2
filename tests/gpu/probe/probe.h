#pragma once

#include "weft/base/files.h"
#include "weft/kernels/cuda/gpu.h"

// What scripts/check_gpu runs. It needs no library but libtorch, and CUDA's where it has a real
// GPU.

namespace weft::probe {

/// Prints a line for each kernel and for the wire, and returns whether all are right.
bool check_kernels(Gpu& gpu);

/// Trains a Llama as the folder's files say; scripts/check_gpu/job.py has their formats.
void train(Gpu& gpu, const Path& folder);

}  // namespace weft::probe
