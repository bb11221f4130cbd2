#include "weft/kernels/tracing.h"

#include <ATen/ops/full.h>

#include "weft/kernels/streams.h"
#include "weft/kernels/xla/operators.h"

namespace weft {

Tensors optimization_barrier(const Tensors& tensors) {
  return tensors.front().is_xla() ? xla::optimization_barrier(tensors) : tensors;
}

void run_traced(at::Device device) {
  if (device.is_xla()) xla::run();
}

Tensor number_on(at::Device device, const at::Scalar& value, DType type) {
  if (!device.is_xla()) return at::full({}, value, at::device(device).dtype(type));
  // PyTorch/XLA treats a 0-dim tensor as a constant scalar.
  return upload(at::full({1}, value, type), device).squeeze(0);
}

Tensor upload_to_keep(const Tensor& tensor, at::Device device) {
  if (!device.is_xla()) return upload(tensor, device);
  return xla::assemble(Tensors(xla::devices().own.size(), tensor.contiguous()),
                       tensor.sizes().vec(), xla::ShardingSpec(tensor.dim() - 1, ','));
}

Tensor zero_accumulators(at::Device device, int64_t count, std::optional<DType> type) {
  return upload_to_keep(at::full({count}, 0, type.value_or(sum_type(device))), device);
}

Tensor reinterpret(const Tensor& x, DType type) {
  return x.is_xla() ? xla::reinterpret(x, type) : x.view(type);
}

}  // namespace weft
