#include "weft/model/weight_format.h"

#include "weft/base/error.h"

namespace weft {
namespace {

constexpr int64_t blocks_at_once = 1 << 15;

/// bitsandbytes quantizes [out, in], so a tensor that is stored as [in, out] is read whole.
ReadRows as_out_by_in(const StoredTensor& tensor, const ReadRows& read) {
  if (!tensor.transposed) return read;
  return [whole = read({0, tensor.shape[0]}).t().contiguous()](Range rows) {
    return rows_of(whole, rows);
  };
}

int64_t inputs_of_matrix(const StoredTensor& tensor) {
  return tensor.shape[tensor.transposed ? 0 : 1];
}

}  // namespace

Tensor WeightFormat::quantize(const Kernels& /*kernels*/, const Tensor& /*values*/) const {
  fail("weft cannot quantize to {}.", name());
}

Tensor WeightFormat::quantize_blocks(const StoredTensor& tensor, Range blocks,
                                     const Kernels& kernels, const ReadRows& read) const {
  const int64_t width = inputs_of_matrix(tensor);
  const Range wanted{blocks.begin * block_values(),
                     std::min(blocks.end * block_values(), tensor.elements())};
  const Range rows{wanted.begin / width, divide_up(wanted.end, width)};
  Tensor values = rows_of(read(rows).flatten(), wanted.shifted(-rows.begin * width));
  if (wanted.size() % block_values() != 0) {
    const Tensor filled = values.new_zeros({blocks.size() * block_values()});
    rows_of(filled, {0, wanted.size()}).copy_(values);
    values = filled;
  }
  return quantize(kernels, values.view({blocks.size(), block_values()}).to(kernels.device()));
}

Layout WeightFormat::layout_of(const Layout& matrix) const {
  return {.shape = {divide_up(c10::multiply_integers(matrix.shape), block_values()), block_bytes()},
          .splits = {matrix.sharding_axes()},
          .ep_index = matrix.ep_index};
}

void WeightFormat::fill(const Parameter& parameter, const Kernels& kernels,
                        const ReadRows& read) const {
  const Range owned = parameter.box.front();
  if (owned.empty()) return;
  const ReadRows source = as_out_by_in(parameter.stored, read);
  for (int64_t first = owned.begin; first < owned.end; first += blocks_at_once) {
    const Range blocks = owned.overlap({first, first + blocks_at_once});
    rows_of(parameter.value, blocks.shifted(-owned.begin))
        .copy_(quantize_blocks(parameter.stored, blocks, kernels, source));
  }
}

Tensor WeightFormat::round_trip(const StoredTensor& tensor, Range rows, const Kernels& kernels,
                                const ReadRows& read) const {
  const int64_t width = inputs_of_matrix(tensor);
  // A row whose index is a multiple of the block size starts a block.
  const int64_t first = tensor.transposed ? 0 : rows.begin - rows.begin % block_values();
  const int64_t end = tensor.transposed ? tensor.shape[1] : rows.end;
  const Range blocks{first * width / block_values(), divide_up(end * width, block_values())};
  const Tensor packed = quantize_blocks(tensor, blocks, kernels, as_out_by_in(tensor, read));
  const Tensor values = packed.new_empty({end - first, width}, at::kFloat);
  dequantize(kernels, {packed, width, {0, end - first}, {0, width}}, values);
  return rows_of(tensor.transposed ? values.t() : values, rows.shifted(-first)).contiguous();
}

}  // namespace weft
