#include <ATen/ops/arange.h>
#include <ATen/ops/bucketize.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>

#include "weft/kernels/reference/reference_kernels.h"
#include "weft/kernels/streams.h"

namespace weft {
namespace {

Tensor nf4_levels(const Tensor& like) {
  return upload(at::tensor(at::ArrayRef<float>(nf4::levels), at::kFloat), like.device());
}

}  // namespace

Tensor apply_dropout(const Tensor& x, const Dropout& dropout) {
  if (!dropout.is_on()) return as_float32(x);
  const Tensor rows = mix_bits(dropout.token_keys.bitwise_xor(int64_t{dropout.key}));
  const Tensor columns = at::arange(x.size(1), rows.options()).add(dropout.first_column);
  const Tensor bits = mix_bits(rows.unsqueeze(1).bitwise_xor(columns)).bitwise_right_shift(8);
  return as_float32(x).div(1 - dropout.rate).masked_fill(bits.lt(dropout.threshold()), 0);
}

Tensor ReferenceKernels::add_lora(const Tensor& x, const Lora& term, const Tensor& output) const {
  Tensor lora_hidden = apply_dropout(x, term.dropout).mm(term.down.t());
  output.add_(lora_hidden.mm(term.up.t()), term.scale);
  return lora_hidden;
}

void ReferenceKernels::lora_backward(const Tensor& gradient, const Tensor& x,
                                     const Tensor& lora_hidden, const Lora& term,
                                     const LoraGradients& gradients) const {
  const Tensor above = as_float32(gradient).mul(term.scale);
  const Tensor middle = above.mm(term.up);
  if (gradients.up.defined()) gradients.up.add_(above.t().mm(lora_hidden));
  if (gradients.down.defined()) gradients.down.add_(middle.t().mm(apply_dropout(x, term.dropout)));
  if (gradients.x.defined()) gradients.x.add_(apply_dropout(middle.mm(term.down), term.dropout));
}

Tensor ReferenceKernels::pack_nf4(const Tensor& values) const {
  const Tensor levels = nf4_levels(values);
  const Tensor bounds = levels.slice(0, 0, -1).add(levels.slice(0, 1)).div(2);
  const Tensor largest = values.abs().amax(1, /*keepdim=*/true);
  const Tensor nearest =
      at::bucketize(values.mul(largest.clamp_min(nf4::least_magnitude).reciprocal()), bounds);
  const Tensors halves = nearest.view({values.size(0), nf4::level_bytes, 2}).unbind(2);
  return at::cat({halves[0].mul(16).add(halves[1]).to(at::kByte), largest.view(at::kByte)}, 1);
}

void ReferenceKernels::unpack_nf4(const PackedBox& box, const Tensor& values) const {
  const Tensor pairs = box.blocks.slice(1, 0, nf4::level_bytes).to(at::kLong);
  const Tensor largest =
      box.blocks.slice(1, nf4::level_bytes).clone(at::MemoryFormat::Contiguous).view(at::kFloat);
  const Tensor nearest =
      at::stack({pairs.bitwise_right_shift(4), pairs.bitwise_and(15)}, 2).flatten(1);
  values.copy_(nf4_levels(values)
                   .take(nearest)
                   .mul(largest)
                   .flatten()
                   .narrow(0, box.rows.begin * box.width, box.rows.size() * box.width)
                   .view({box.rows.size(), box.width})
                   .narrow(1, box.columns.begin, box.columns.size()));
}

void ReferenceKernels::unpack_floats(const PackedFloats& code, const PackedBox& box,
                                     const Tensor& values) const {
  const int64_t per_row = box.width / code.block_values;
  const Tensor blocks = rows_of(box.blocks, {box.rows.begin * per_row, box.rows.end * per_row});
  const Tensor bytes = blocks.slice(1, 0, code.value_bytes());
  const Tensor scales = blocks.slice(1, code.value_bytes()).clone(at::MemoryFormat::Contiguous);
  Tensor all;
  if (code.is_mxfp4) {
    const Tensor levels =
        upload(at::tensor(at::ArrayRef<float>(mxfp4_levels), at::kFloat), blocks.device());
    const Tensor codes = at::stack({bytes.bitwise_and(15), bytes.bitwise_right_shift(4)}, 2);
    all = levels.index_select(0, codes.flatten().to(at::kInt))
              .view({blocks.size(0), code.block_values})
              .mul_(scales.to(at::kFloat).sub_(127).exp2_());
  } else {
    all = bytes.view(at::kFloat8_e4m3fn).to(at::kFloat).mul_(scales.view(at::kFloat));
  }
  values.copy_(
      all.view({box.rows.size(), box.width}).narrow(1, box.columns.begin, box.columns.size()));
}

}  // namespace weft
