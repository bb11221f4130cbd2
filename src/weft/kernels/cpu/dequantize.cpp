#define HWY_TARGET_INCLUDE "weft/kernels/cpu/dequantize.cpp"

#include "weft/kernels/cpu/dequantize.h"

#include <cmath>
#include <cstring>

#include "weft/base/error.h"
#include "weft/base/profile.h"
#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/simd.h"
#include "weft/kernels/cpu/threads.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {
namespace {

using Format = QuantizedMatrix::Format;

const std::array<float, 256>& fp8_levels() {
  static const std::array<float, 256> all = [] {
    std::array<float, 256> levels{};
    for (size_t byte = 0; byte < levels.size(); ++byte)
      levels[byte] = c10::Float8_e4m3fn(byte, c10::Float8_e4m3fn::from_bits());
    return levels;
  }();
  return all;
}

template <Format format>
HWY_INLINE float scale_of(const uint8_t* block, int64_t block_bytes) {
  if constexpr (format == Format::mxfp4) {
    const uint32_t exponent = block[block_bytes - 1];
    return exponent == 0 ? 0x1p-127F : std::bit_cast<float>(exponent << 23);
  }
  float scale = 0;
  std::memcpy(&scale, block + block_bytes - sizeof scale, sizeof scale);
  return scale;
}

template <Format format>
HWY_INLINE const float* levels_of() {
  return format == Format::fp8   ? fp8_levels().data()
         : format == Format::nf4 ? nf4::levels.data()
                                 : mxfp4_levels.data();
}

template <Format format>
HWY_INLINE int code_at(const uint8_t* block, int64_t i) {
  if constexpr (format == Format::fp8) return block[i];
  return block[i / 2] >> ((i % 2 == 0) == (format == Format::nf4) ? 4 : 0) & 15;
}

/// A whole block of a 4-bit format. Its 16 scaled levels are a lookup table in registers.
template <Format format, typename Value>
HWY_INLINE void unpack_nibbles(const uint8_t* block, float scale, Value* values) {
  constexpr int64_t bytes = format == Format::nf4 ? nf4::level_bytes : 16;
  constexpr bool is_bfloat16 = sizeof(Value) == 2;
  const hn::RebindToUnsigned<Floats> words;
  const auto table_from = [&](int64_t first) HWY_ATTR {
    const Vector scaled = load(levels_of<format>() + first) * splat(scale);
    const hn::Rebind<hwy::bfloat16_t, Floats> halves;
    return is_bfloat16 ? hn::PromoteTo(floats, hn::DemoteTo(halves, scaled)) : scaled;
  };
  const Vector lower = table_from(0);
  const Vector upper = table_from(lanes % 16);
  const auto look_up = [&](auto codes) HWY_ATTR {
    const auto indices = hn::IndicesFromVec(floats, codes);
    return lanes == 16 ? hn::TableLookupLanes(lower, indices)
                       : hn::TwoTablesLookupLanes(floats, lower, upper, indices);
  };
  for (int64_t i = 0; i < bytes; i += lanes) {
    const auto pairs = hn::PromoteTo(words, hn::LoadU(hn::Rebind<uint8_t, Floats>(), block + i));
    const Vector high = look_up(hn::ShiftRight<4>(pairs));
    const Vector low = look_up(pairs & hn::Set(words, 15));
    const Vector first = format == Format::nf4 ? high : low;
    const Vector second = format == Format::nf4 ? low : high;
    if constexpr (is_bfloat16) {
      hn::StoreU(hn::ShiftRight<16>(hn::BitCast(words, first)) | hn::BitCast(words, second), words,
                 reinterpret_cast<uint32_t*>(values) + i);
    } else {
      hn::StoreInterleaved2(first, second, floats, values + 2 * i);
    }
  }
}

/// `run` counts the values of the whole matrix in row-major order.
template <Format format, typename Value>
HWY_INLINE void unpack_each(const QuantizedMatrix& matrix, Range run, Value* values) {
  const int64_t size = matrix.block_values;
  const float* levels = levels_of<format>();
  for (int64_t index = run.begin / size; !run.empty() && index * size < run.end; ++index) {
    const uint8_t* block = matrix.blocks + index * matrix.block_bytes;
    const float scale = scale_of<format>(block, matrix.block_bytes);
    const Range wanted = run.shifted(-index * size).overlap({0, size});
    for (int64_t i = wanted.begin; i < wanted.end; ++i)
      *values++ = levels[code_at<format>(block, i)] * scale;
  }
}

template <Format format, typename Value>
HWY_NOINLINE void unpack_run(const QuantizedMatrix& matrix, Range run, Value* values) {
  if constexpr (format != Format::fp8 && lanes >= 8) {
    constexpr int64_t size = format == Format::nf4 ? nf4::block_values : 32;
    constexpr int64_t bytes = format == Format::nf4 ? nf4::block_bytes : size / 2 + 1;
    const Range whole = run.overlap({round_up(run.begin, size), run.end / size * size});
    if (!whole.empty() && matrix.block_values == size) {
      if (run.begin < whole.begin) unpack_each<format>(matrix, {run.begin, whole.begin}, values);
      values += whole.begin - run.begin;
      const uint8_t* block = matrix.blocks + whole.begin / size * bytes;
      for (int64_t left = whole.size(); left > 0; left -= size, block += bytes, values += size)
        unpack_nibbles<format>(block, scale_of<format>(block, bytes), values);
      run.begin = whole.end;
    }
  }
  if (!run.empty()) unpack_each<format>(matrix, run, values);
}

template <Format format, typename Value>
void unpack_rows(const QuantizedMatrix& matrix, Range rows, const Matrix& to) {
  // Whole rows are one run.
  const bool are_joined = matrix.columns.size() == matrix.width && to.stride == matrix.width;
  const int64_t at_once = are_joined ? rows.size() : 1;
  for (int64_t row = 0; row < rows.size(); row += at_once) {
    const int64_t first =
        (matrix.rows.begin + rows.begin + row) * matrix.width + matrix.columns.begin;
    unpack_run<format>(matrix, {first, first + at_once * matrix.columns.size()},
                       static_cast<Value*>(to.data) + row * to.stride);
  }
}

template <typename Value>
void unpack_as(const QuantizedMatrix& matrix, Range rows, const Matrix& to) {
  switch (matrix.format) {
    case Format::nf4: unpack_rows<Format::nf4, Value>(matrix, rows, to); break;
    case Format::mxfp4: unpack_rows<Format::mxfp4, Value>(matrix, rows, to); break;
    case Format::fp8: unpack_rows<Format::fp8, Value>(matrix, rows, to); break;
  }
}

void unpack(const QuantizedMatrix& matrix, Range rows, const Matrix& to) {
  to.is_bfloat16 ? unpack_as<c10::BFloat16>(matrix, rows, to) : unpack_as<float>(matrix, rows, to);
}

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {
namespace {

HWY_EXPORT(unpack);

void dequantize_all(const QuantizedMatrix& matrix, const Tensor& values) {
  expect_tensor("the dequantized values", values, {matrix.rows.size(), matrix.columns.size()},
                expect_compute_type("the dequantized values", values.scalar_type()));
  const Matrix all = Matrix::of(values);
  for_each_range(all.rows, all.columns,
                 [&](Range rows) { matrix.dequantize(rows, all.some_rows(rows)); });
}

}  // namespace

QuantizedMatrix QuantizedMatrix::of(const std::optional<PackedFloats>& code, const PackedBox& box) {
  const int64_t values = code ? code->block_values : nf4::block_values;
  const int64_t bytes = code ? code->block_bytes() : nf4::block_bytes;
  expect_tensor("the quantized blocks", box.blocks, {box.blocks.size(0), bytes}, at::kByte);
  if (box.columns.end > box.width || box.rows.end * box.width > box.blocks.size(0) * values) {
    fail("rows up to {} and columns up to {} lie outside the quantized matrix", box.rows.end,
         box.columns.end);
  }
  const Format format = !code ? Format::nf4 : code->is_mxfp4 ? Format::mxfp4 : Format::fp8;
  return {format,     box.blocks.const_data_ptr<uint8_t>(), values, bytes, box.width, box.rows,
          box.columns};
}

void QuantizedMatrix::dequantize(Range wanted, const Matrix& values) const {
  HWY_DYNAMIC_DISPATCH(unpack)(*this, wanted, values);
}

void CpuKernels::unpack_nf4(const PackedBox& box, const Tensor& values) const {
  const Profile::Section section("NF4 dequantization");
  dequantize_all(QuantizedMatrix::of({}, box), values);
}

void CpuKernels::unpack_floats(const PackedFloats& code, const PackedBox& box,
                               const Tensor& values) const {
  const Profile::Section section(code.is_mxfp4 ? "MXFP4 dequantization" : "FP8 dequantization");
  dequantize_all(QuantizedMatrix::of(code, box), values);
}

}  // namespace weft
#endif
