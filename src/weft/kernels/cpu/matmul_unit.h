#pragma once

#include <cstdint>

// The innermost matmul works on 32-bit "words". A word holds one float32, or two bfloat16 that are
// adjacent along the depth (the reduced dimension). This is the VNNI layout, which both AVX-512
// and AMX multiply.

namespace weft {

/// result = left · right, or result += left · right, on operands that are in the cache.
struct TileMatmul {
  const float* left;  ///< [rows, depth]
  int64_t left_stride;
  const float* right;  ///< [depth, columns]
  int64_t right_stride;
  float* result;  ///< [rows, columns]
  int64_t result_stride;
  int64_t rows;
  int64_t depth;    ///< in words
  int64_t columns;  ///< whole vectors
  bool accumulate;
};

/// An AMX tile is 16 rows of 16 words.
inline constexpr int64_t amx_tile = 16;

/// The hardware that multiplies. Sums are always float32.
struct MatmulUnit {
  /// Whether the operands are rounded to bfloat16 and multiplied in pairs.
  bool is_bfloat16 = false;
  /// If set, it replaces the vector instructions for bfloat16. It needs sizes that are multiples of
  /// `amx_tile`, and compiles code for each new set of sizes and strides.
  void (*amx)(const TileMatmul&) = nullptr;
};

/// oneDNN's brgemm ukernel, which libtorch exports. It also runs on AVX-512 without AMX.
void multiply_with_brgemm(const TileMatmul& tile);

/// Whether the processor has AMX, and the operating system lets this process use it.
bool cpu_has_amx();

/// The fastest unit for bfloat16 on this processor.
MatmulUnit best_bfloat16_unit();

}  // namespace weft
