#include <cmath>
#include <cstring>

#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/threads.h"

namespace weft {
namespace {

void pack_block(const float* values, uint8_t* block) {
  float largest = 0;
  for (int64_t i = 0; i < nf4::block_values; ++i) {
    // Propagate NaN, or quantization would hide a broken model.
    if (std::abs(values[i]) > largest || std::isnan(values[i])) largest = std::abs(values[i]);
  }
  const float inverse = 1 / std::max(largest, nf4::least_magnitude);
  std::array<int32_t, nf4::block_values> nearest{};
  for (size_t level = 1; level < nf4::levels.size(); ++level) {
    const float bound = (nf4::levels[level - 1] + nf4::levels[level]) / 2;
    for (int64_t i = 0; i < nf4::block_values; ++i)
      nearest[i] += values[i] * inverse > bound ? 1 : 0;
  }
  for (int64_t i = 0; i < nf4::level_bytes; ++i)
    block[i] = nearest[2 * i] << 4 | nearest[2 * i + 1];
  std::memcpy(block + nf4::level_bytes, &largest, sizeof largest);
}

}  // namespace

Tensor CpuKernels::pack_nf4(const Tensor& values) const {
  expect_dims("the values to quantize", values, 2);
  expect_tensor("the values to quantize", values, {values.size(0), nf4::block_values}, at::kFloat);
  Tensor blocks = uninitialized({values.size(0), nf4::block_bytes}, at::kByte);
  const auto* from = values.const_data_ptr<float>();
  auto* to = blocks.data_ptr<uint8_t>();
  for_each_range(values.size(0), nf4::block_values, [&](Range range) {
    for (int64_t block = range.begin; block < range.end; ++block) {
      pack_block(from + block * nf4::block_values, to + block * nf4::block_bytes);
    }
  });
  return blocks;
}

}  // namespace weft
