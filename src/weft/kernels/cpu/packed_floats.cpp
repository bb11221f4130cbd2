#include <cmath>
#include <cstring>

#include "weft/base/error.h"
#include "weft/base/profile.h"
#include "weft/kernels/constants.h"
#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/threads.h"

namespace weft {
namespace {

const std::array<float, 256> fp8_levels = [] {
  std::array<float, 256> levels{};
  for (size_t byte = 0; byte < levels.size(); ++byte)
    levels[byte] = c10::Float8_e4m3fn(byte, c10::Float8_e4m3fn::from_bits());
  return levels;
}();

/// Writes the `wanted` values of one block, from `values[0]` on.
template <typename Value>
void unpack_float_block(const PackedFloats& code, const uint8_t* block, Range wanted,
                        Value* values) {
  if (code.is_mxfp4) {
    const float scale = std::ldexp(1.F, block[code.value_bytes()] - 127);
    std::array<Value, mxfp4_levels.size()> table;
    for (size_t level = 0; level < table.size(); ++level)
      table[level] = mxfp4_levels[level] * scale;
    for (int64_t i = wanted.begin; i < wanted.end; ++i)
      *values++ = table[block[i >> 1] >> (4 * (i & 1)) & 15];
    return;
  }
  float scale = 0;
  std::memcpy(&scale, block + code.value_bytes(), sizeof scale);
  for (int64_t i = wanted.begin; i < wanted.end; ++i) *values++ = fp8_levels[block[i]] * scale;
}

template <typename Value>
void unpack_float_box(const PackedFloats& code, const PackedBox& box, Value* values) {
  const int64_t size = code.block_values;
  const auto* blocks = box.blocks.const_data_ptr<uint8_t>();
  for_each_range(box.rows.size(), box.columns.size(), [&](Range rows) {
    Value* next = values + rows.begin * box.columns.size();
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const Range run = box.columns.shifted((box.rows.begin + row) * box.width);
      for (int64_t block = run.begin / size; block * size < run.end; ++block) {
        const Range wanted = run.shifted(-block * size).overlap({0, size});
        unpack_float_block(code, blocks + block * code.block_bytes(), wanted, next);
        next += wanted.size();
      }
    }
  });
}

}  // namespace

void CpuKernels::unpack_floats(const PackedFloats& code, const PackedBox& box,
                               const Tensor& values) const {
  const Profile::Section section(code.is_mxfp4 ? "MXFP4 dequantization" : "FP8 dequantization");
  const DType type = expect_compute_type("the dequantized values", values.scalar_type());
  expect_tensor("the dequantized values", values, {box.rows.size(), box.columns.size()}, type);
  expect_tensor("the quantized blocks", box.blocks, {box.blocks.size(0), code.block_bytes()},
                at::kByte);
  if (box.columns.end > box.width ||
      box.rows.end * box.width > box.blocks.size(0) * code.block_values) {
    fail("rows up to {} and columns up to {} lie outside the quantized matrix", box.rows.end,
         box.columns.end);
  }
  type == at::kFloat ? unpack_float_box(code, box, values.data_ptr<float>())
                     : unpack_float_box(code, box, values.data_ptr<c10::BFloat16>());
}

}  // namespace weft
