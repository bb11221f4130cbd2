#pragma once

#include "weft/kernels/tensor.h"

// Helpers for code that also runs on XLA, which traces a step and compiles it. On other devices
// they are trivial.

namespace weft {

/// An optimization barrier: returns the same values, but the compiler may use none until all are
/// computed. This stops it from merging later work with identical earlier work, which would keep
/// the earlier results in memory.
Tensors optimization_barrier(const Tensors& tensors);

/// Launches everything traced so far. Every live tensor becomes an output, and stays in memory.
void run_traced(at::Device device);

/// A 0-dim tensor for a number that changes between steps. A plain scalar would be compiled into
/// the program as a constant.
Tensor number_on(at::Device device, const at::Scalar& value, DType type);

/// Reads a 0-dim tensor. PyTorch/XLA would count a direct `item` as an unsupported operator.
inline double number_in(const Tensor& tensor) { return tensor.cpu().item<double>(); }

/// The dtype of a step's totals: float64, or float32 on XLA because TPUs have no float64.
inline DType sum_type(at::Device device) { return device.is_xla() ? at::kFloat : at::kDouble; }

/// Uploads a tensor that outlives one XLA program. It is replicated on every device, so that the
/// first program that takes it is the same as the later ones.
Tensor upload_to_keep(const Tensor& tensor, at::Device device);

/// Zeroed accumulators, uploaded with `upload_to_keep`, for successive programs to add to.
Tensor zero_accumulators(at::Device device, int64_t count, std::optional<DType> type = {});

/// Bit-casts to another dtype of the same size.
Tensor reinterpret(const Tensor& x, DType type);

}  // namespace weft
