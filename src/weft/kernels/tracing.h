#pragma once

#include "weft/kernels/tensor.h"

// For code that also serves XLA, which traces a step and compiles it. Elsewhere these do little.

namespace weft {

/// The same values, none of which the compiler may use before all are known. So it cannot merge
/// work on them with like work that came before, and keep that work's results in memory till now.
Tensors tie(const Tensors& tensors);

/// Starts on all that has been traced. Every tensor that is alive becomes a result, and is kept.
void run_traced(at::Device device);

/// A number that differs between updates. A plain one would be part of the compiled program.
Tensor number_on(at::Device device, const at::Scalar& value, DType type);

/// The way back. PyTorch/XLA would count `item` as an operator that it lacks.
inline double number_in(const Tensor& tensor) { return tensor.cpu().item<double>(); }

/// For the totals of an update: float64, which a TPU lacks.
inline DType sum_type(at::Device device) { return device.is_xla() ? at::kFloat : at::kDouble; }

/// Uploads a tensor that outlives a program. Every device has all of it, so the first program to
/// get it is the same as the later ones.
Tensor upload_to_keep(const Tensor& tensor, at::Device device);

/// Such zeros, which programs add to in turn.
Tensor no_sums(at::Device device, int64_t count, std::optional<DType> type = {});

/// The same bits as another type of that size.
Tensor reinterpret(const Tensor& x, DType type);

}  // namespace weft
