// LoRA's matmuls run in the compute dtype. Scaling, including dropout's, uses cuBLAS's alpha, and
// adding to the output or a gradient uses its beta, so neither costs a pass over memory.

#include "weft/base/profile.h"
#include "weft/kernels/cuda/cuda_kernels.h"
#include "weft/kernels/cuda/launcher.h"
#include "weft/kernels/cuda/matmul.h"

namespace weft {
namespace {

void apply_dropout(Gpu& gpu, const Dropout& dropout, const Tensor& x, const Tensor& result,
                   Result how) {
  Launcher launch(gpu, x.scalar_type());
  launch.over_values(fused::ApplyDropout{.width = launch.size(x.size(1)),
                                         .token_keys = launch.unaligned<const int64_t>(
                                             dropout.token_keys, x.size(0)),
                                         .key = dropout.key,
                                         .first_column = dropout.first_column,
                                         .threshold = static_cast<uint32_t>(dropout.threshold()),
                                         .adds = how == Result::adds,
                                         .values = launch.reads(x, x.numel()),
                                         .result = launch.writes(result, x.numel())},
                     x.numel());
}

/// Not yet scaled up by `dropout_scale`.
Tensor with_dropout(Gpu& gpu, const Dropout& dropout, const Tensor& x) {
  if (!dropout.is_on()) return x;
  Tensor result = x.new_empty(x.sizes());
  apply_dropout(gpu, dropout, x, result, Result::replaces);
  return result;
}

double dropout_scale(const Dropout& dropout) {
  return dropout.is_on() ? 1 / (1 - dropout.rate) : 1;
}

}  // namespace

Tensor CudaKernels::add_lora(const Tensor& x, const Lora& term, const Tensor& output) const {
  const Profile::Section section("LoRA");
  if (lacks(Operation::lora)) return ReferenceKernels::add_lora(x, term, output);
  const DType type = x.scalar_type();
  Tensor lora_hidden = x.new_empty({x.size(0), term.down.size(0)});
  multiply_on(gpu_, with_dropout(gpu_, term.dropout, x), term.down.to(type).t(), lora_hidden,
              Result::replaces, dropout_scale(term.dropout));
  multiply_on(gpu_, lora_hidden, term.up.to(type).t(), output, Result::adds, term.scale);
  return lora_hidden;
}

void CudaKernels::lora_backward(const Tensor& gradient, const Tensor& x, const Tensor& lora_hidden,
                                const Lora& term, const LoraGradients& gradients) const {
  const Profile::Section section("LoRA, backward");
  if (lacks(Operation::lora)) {
    ReferenceKernels::lora_backward(gradient, x, lora_hidden, term, gradients);
    return;
  }
  if (gradients.up.defined())
    multiply_on(gpu_, gradient.t(), lora_hidden, gradients.up, Result::adds, term.scale);
  if (!gradients.down.defined() && !gradients.x.defined()) return;

  const DType type = x.scalar_type();
  const Tensor middle = lora_hidden.new_empty(lora_hidden.sizes());
  multiply_on(gpu_, gradient, term.up.to(type), middle, Result::replaces,
              term.scale * dropout_scale(term.dropout));
  if (gradients.down.defined()) {
    multiply_on(gpu_, middle.t(), with_dropout(gpu_, term.dropout, x), gradients.down,
                Result::adds);
  }
  if (!gradients.x.defined()) return;
  if (!term.dropout.is_on()) {
    multiply_on(gpu_, middle, term.down.to(type), gradients.x, Result::adds);
    return;
  }
  const Tensor unmasked = x.new_empty(x.sizes());
  multiply_on(gpu_, middle, term.down.to(type), unmasked, Result::replaces);
  apply_dropout(gpu_, term.dropout, unmasked, gradients.x, Result::adds);
}

}  // namespace weft
