#include <cmath>
#include <cstring>

#include "weft/base/error.h"
#include "weft/base/profile.h"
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

/// `wanted` is a range of row-major indices into the full matrix.
template <typename Value>
void unpack_run(const uint8_t* blocks, Range wanted, Value* values) {
  for (int64_t next = wanted.begin; next < wanted.end;) {
    const uint8_t* block = blocks + next / nf4::block_values * nf4::block_bytes;
    float largest = 0;
    std::memcpy(&largest, block + nf4::level_bytes, sizeof largest);
    std::array<Value, nf4::levels.size()> table;
    for (size_t level = 0; level < table.size(); ++level)
      table[level] = nf4::levels[level] * largest;
    const int64_t first = next % nf4::block_values;
    const int64_t count = std::min(nf4::block_values - first, wanted.end - next);
    if (count == nf4::block_values) {
      for (int64_t i = 0; i < nf4::level_bytes; ++i) {
        const uint8_t pair = block[i];
        values[2 * i] = table[pair >> 4];
        values[2 * i + 1] = table[pair & 15];
      }
    } else {
      for (int64_t i = first; i < first + count; ++i) {
        values[i - first] = table[block[i / 2] >> (i % 2 == 0 ? 4 : 0) & 15];
      }
    }
    values += count;
    next += count;
  }
}

template <typename Value>
void unpack_box(const PackedBox& box, Value* values) {
  const int64_t width = box.columns.size();
  for_each_range(box.rows.size(), width, [&](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      unpack_run(box.blocks.const_data_ptr<uint8_t>(),
                 box.columns.shifted((box.rows.begin + row) * box.width), values + row * width);
    }
  });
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

void CpuKernels::unpack_nf4(const PackedBox& box, const Tensor& values) const {
  const Profile::Section section("NF4 dequantization");
  const DType type = expect_compute_type("the dequantized values", values.scalar_type());
  expect_tensor("the dequantized values", values, {box.rows.size(), box.columns.size()}, type);
  expect_tensor("NF4's blocks", box.blocks, {box.blocks.size(0), nf4::block_bytes}, at::kByte);
  if (box.columns.end > box.width ||
      box.rows.end * box.width > box.blocks.size(0) * nf4::block_values) {
    fail("rows up to {} and columns up to {} lie outside the quantized matrix", box.rows.end,
         box.columns.end);
  }
  type == at::kFloat ? unpack_box(box, values.data_ptr<float>())
                     : unpack_box(box, values.data_ptr<c10::BFloat16>());
}

}  // namespace weft
